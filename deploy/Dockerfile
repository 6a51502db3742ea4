# Build from the repository's root. BASE needs python3, 3.11 or later, with pip and venv,
# and libstdc++ for gRPC.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv --without-pip /opt/ttft \
 && python3 -m pip --python /opt/ttft/bin/python install --no-cache-dir --only-binary :all: \
    --constraint /source/constraints.txt /source

FROM ${BASE}
COPY --from=build /opt/ttft /opt/ttft
ENV PATH=/opt/ttft/bin:$PATH MALLOC_ARENA_MAX=2
# Slim images lack the standard library's bytecode, and a read-only root could never gain it.
# Importing everything writes the part that is used, and fails on a base that lacks a library.
RUN PYTHONDONTWRITEBYTECODE= python3 -c "import pkgutil, ttft_exporter as package; \
    [__import__(module.name) \
     for module in pkgutil.walk_packages(package.__path__, 'ttft_exporter.') \
     if not module.name.endswith('__main__')]"
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 10076
ENTRYPOINT ["ttft"]
CMD ["serve"]
