PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo serve test lint bench test-real-model pins

demo: .venv/installed
	@$(BIN)/secondchair demo

serve: .venv/installed
	$(BIN)/secondchair serve

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile --ignore tests/real_model

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m bench

test-real-model: .venv/installed-dev
	bash .ci/setup/llama.sh
	$(BIN)/pytest -q tests/real_model

# Pins every package that the project, its extras and its tests need. Needs uv.
pins:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.14 --upgrade --quiet \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv"
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[all,dev]"
	@touch $@
