PYTHON ?= python3
BIN := .venv/bin
SITE_PACKAGES := import sysconfig; print(sysconfig.get_path("purelib"))
BENCHMARKS ?= accuracy breaches paging drills causes capacity rollouts week page probe cost effect serving spans recording soak fleet rules

.PHONY: demo test lint test-newer-stack test-vllm test-sglang test-remedies test-litellm test-browser test-deploy preview rig sglang-rig bench generate lock clean

demo: .venv/runtime-installed
	@exec $(BIN)/ttft demo

test: lint
	$(BIN)/pytest -n 4 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests of rules, routing and stores, on the programs of Debian's testing suite.
test-newer-stack: .venv/dev-installed
	TTFT_TEST_STACK=newer $(BIN)/pytest -n 4 --dist loadfile \
		tests/generate tests/explain/test_from_prometheus.py \
		--ignore=tests/generate/dashboard/test_dashboards.py \
		--ignore=tests/generate/rules/test_drills.py

test-vllm: .venv/dev-installed rig
	$(BIN)/pytest -m "vllm and not remedies" -s

test-sglang: .venv/dev-installed sglang-rig
	$(BIN)/pytest -m "sglang and not remedies" -s

test-remedies: .venv/dev-installed rig sglang-rig
	$(BIN)/pytest -m remedies -s

test-litellm: .venv/dev-installed rig .tools/litellm/installed
	$(BIN)/pytest -m litellm -s

test-browser: .venv/dev-installed
	$(BIN)/pytest -m browser

test-deploy: .venv/dev-installed
	$(BIN)/pytest -m deploy

preview: .venv/dev-installed
	$(BIN)/python -m harness.preview

rig: .rig/installed

sglang-rig: .tools/sglang/installed

bench: .venv/dev-installed rig
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

generate: .venv/runtime-installed
	$(BIN)/ttft generate --out .
	$(BIN)/python -m harness.metrics_reference

lock: .venv/dev-installed
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate -o constraints.txt

clean:
	rm -rf .venv .rig .tools

# Debian's python3 lacks ensurepip unless python3-venv is installed; its own error says so.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/runtime-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@ .venv/runtime-installed

.rig/installed: harness/rig/requirements.txt
	$(PYTHON) -m venv .rig
	.rig/bin/pip install -q --no-compile torch==2.13.0
	.rig/bin/pip install -q --no-compile --no-deps -r harness/rig/requirements.txt
	@touch $@

# The .pth file lends it the packages of .rig, PyTorch among them.
.tools/sglang/installed: harness/sglang_rig/requirements.txt | .rig/installed
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q --no-compile --no-deps --only-binary :all: -r $<
	.rig/bin/python -c '$(SITE_PACKAGES)' > "$$($(@D)/bin/python -c '$(SITE_PACKAGES)')/rig.pth"
	.rig/bin/hf download --quiet --local-dir $(@D)/model HuggingFaceTB/SmolLM2-135M-Instruct \
		config.json generation_config.json tokenizer.json tokenizer_config.json
	@touch $@

.tools/litellm/installed: harness/rig/litellm-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q --no-compile --no-deps --only-binary :all: -r $<
	@touch $@
