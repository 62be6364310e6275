BIN := .venv/bin

.PHONY: demo test lint setup

demo: setup  ## The whole pipeline on built-in data
	$(BIN)/riverhead demo

test: setup  ## All tests, on a real broker
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

.venv/installed: pyproject.toml
	python3 -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[transfer,test]'
	touch $@
