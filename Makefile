# Each target sets up what it needs in .venv. ARGS goes to the command: make run ARGS="--interval 5"
PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
SOAKS := soak live_hour kills
BENCHMARKS := $(filter-out $(SOAKS),$(basename $(notdir $(shell grep -l __main__ benchmarks/*.py))))

# Many tests start the command, which takes seconds if it has to be compiled each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test test-all test-kernel lint generate bench soak

run: .venv/.run
	$(BIN)/fabricmon run $(ARGS)

demo: .venv/.run
	$(BIN)/fabricmon demo $(ARGS)

test: SELECTED = not slow
test-all: SELECTED = slow
test test-all: .venv/.dev
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/pytest -n auto --dist worksteal -m "$(SELECTED)" $(ARGS)

test-kernel: .venv/.dev
	$(BIN)/pytest tests/kernel/soft_roce.py

generate: .venv/.dev
	$(BIN)/python -m dashboard_source
	$(BIN)/python -m fabricmon.features.metrics.reference > docs/metrics.md
	$(BIN)/python -m fabricmon.daemon.config_reference > docs/configuration.md

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: NAMES = $(BENCHMARKS)
soak: NAMES = $(SOAKS)
bench soak: .venv/.dev
	@status=0; for name in $(NAMES); do \
		echo "== $$name"; $(BIN)/python -m benchmarks.$$name || status=1; \
	done; exit $$status

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fabricmon needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.run
