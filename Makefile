PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench broker

demo: .venv/with-base
	$(BIN)/streammahal demo

test: .venv/with-test
	$(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-test .venv/with-bench
	$(BIN)/python -m benchmarks.speed

broker: .venv/with-test
	$(BIN)/python -m tests.kafka.broker

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
