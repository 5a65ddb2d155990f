PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
PROVISION := PYTHONPATH=tests $(BIN)/python scripts/provision.py

.PHONY: help demo test check runtimes bench

help:
	@echo "make demo      run the example order process"
	@echo "make test      install what the tests need, and run them (ARGS go to pytest)"
	@echo "make check     check style, types and imports"
	@echo "make runtimes  install every language runtime that the tests can use"
	@echo "make bench     compare Orvanta's speed with its peers (ARGS go to benchmarks.compare)"

demo: .venv/installed
	$(BIN)/orvanta run examples/order/order.bpmn --var amount=640

test: .venv/installed-dev
	@$(PROVISION) core || echo "Tests that need a missing program will be skipped."
	$(BIN)/pytest $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

runtimes: .venv/installed-dev
	@$(PROVISION) core runtimes

bench: .venv/installed-bench
	@$(PROVISION) core || echo "The benchmark needs only postgres and redis-server of these."
	$(BIN)/python -m benchmarks.compare $(ARGS)
	$(BIN)/python -m benchmarks.multi_instance

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Orvanta needs Python 3.11 or newer, but $(PYTHON) gave: $$($(PYTHON) -V 2>&1)"; \
		echo "Name another, for example: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch .venv/installed $@

.venv/installed-bench: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[bench]'
	@touch .venv/installed $@
