PYTHON ?= python3
PORT ?= 3000
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode
TRAINER := .venv-trainer
OLD_READER := .venv-datasets3
RELEASES := .verl-releases
MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
TESTS := verl_assets_tests
SLOW := $(addprefix $(TESTS)/,orchestration sources/test_drafting.py sources/test_hub.py)
# verl's scorers, for `implementation: verl` and `check`. verl's own dependencies would break Dagster,
# so none are installed; the others are what its geometry and Numina scorers import.
SCORERS := verl==0.9.1 mathruler==0.1.0 pylatexenc==2.11 sympy mpmath

export DAGSTER_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1
export RAY_USAGE_STATS_ENABLED := 0

.PHONY: demo test test-slow lint ui integration conformance training bench docs constraints

demo: .venv/.core
	$(BIN)/verl-assets build demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2 $(addprefix --ignore=,$(SLOW))

test-slow: .venv/.dev
	$(BIN)/pytest -q -n 2 $(SLOW)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

ui: export DAGSTER_HOME ?= $(CURDIR)/.dagster
ui: .venv/.core
	mkdir -p "$(DAGSTER_HOME)"
	test -e "$(DAGSTER_HOME)/dagster.yaml" || cp dagster.yaml "$(DAGSTER_HOME)/"
	PATH="$(CURDIR)/$(BIN):$$PATH" exec $(BIN)/python -m verl_assets.orchestration.dev \
		--workspace workspace.yaml --port $(PORT)

# Needs Java 17 and Chromium.
integration: .venv/.dev
	$(BIN)/pytest -q $(TESTS)/integration

conformance: .venv/.dev $(TRAINER)/.ready $(OLD_READER)/.ready $(RELEASES)/.ready
	$(BIN)/pytest -q $(TESTS)/conformance

# Real training steps that are too slow for every change.
training: .venv/.dev $(TRAINER)/.ready
	$(BIN)/pytest -q $(TESTS)/training

bench: .venv/.dev $(TRAINER)/.ready $(OLD_READER)/.ready
	$(BIN)/python -m compileall -q verl_assets
	$(BIN)/python -m $(TESTS).benchmarks.run $(CASES)

docs: .venv/.core
	$(BIN)/python -m verl_assets.recipe.reference docs

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --upgrade --extra dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.scorers: constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt --no-deps $(SCORERS)
	touch $@

.venv/.core: pyproject.toml constraints.txt | .venv/.scorers
	$(INSTALL) --python .venv --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | .venv/.scorers
	$(INSTALL) --python .venv --constraint constraints.txt --editable '.[dev]'
	touch $@

# verl and Dagster cannot share an environment. torch comes through pip, which can be
# configured to take these large wheels from a local folder.
$(TRAINER)/.ready: $(TESTS)/conformance/trainer-requirements.txt | $(BIN)/uv
	$(PYTHON) -m venv $(TRAINER)
	$(TRAINER)/bin/pip install --quiet --constraint $< torch torchvision
	$(INSTALL) --python $(TRAINER) --requirement $<
	$(TRAINER)/bin/hf download --quiet $(MODEL) config.json generation_config.json model.safetensors \
		tokenizer.json tokenizer_config.json --local-dir $(TRAINER)/model
	touch $@

# Polars is kept out of .venv, where pandera would import it and slow every measurement.
$(OLD_READER)/.ready: | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(OLD_READER)
	$(INSTALL) --python $(OLD_READER) datasets==3.6.0 pillow polars
	touch $@

# Only their configuration files are read, so nothing that they depend on is installed.
$(RELEASES)/.ready: | $(BIN)/uv
	for release in 0.6.1 0.7.0 0.7.1 0.8.0 0.9.0; do \
		$(BIN)/uv pip install --quiet --python .venv --no-deps \
			--target $(RELEASES)/$$release verl==$$release || exit; \
	done
	touch $@
