PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-deploy check soak lock

run: .venv/installed
	$(BIN)/shiftwatch run --config config.yaml

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-deploy: .venv/installed-dev
	$(BIN)/pytest tests/deploy

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.soak

lock: .venv/installed-dev
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" --quiet --output-file requirements.lock

# The lock holds the versions, and pyproject.toml says which of them to install.
.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@
