# Build from the repository's root. BASE needs python3, 3.11 or later, with pip and venv.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv --without-pip /opt/ttft \
 && python3 -m pip --python /opt/ttft/bin/python install --no-cache-dir --only-binary :all: \
    --constraint /source/constraints.txt /source

FROM ${BASE}
COPY --from=build /opt/ttft /opt/ttft
ENV PATH=/opt/ttft/bin:$PATH PYTHONDONTWRITEBYTECODE=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 10076
ENTRYPOINT ["ttft"]
CMD ["serve"]
