PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: venv demo test lint

venv: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[onnx,dev]"
	touch $@

demo: venv
	$(BIN)/copt-prompts generate --domains synthetic real --source paper
	$(BIN)/copt-embed --encoder clip
	$(BIN)/copt-train --embeddings "$$(ls -t artifacts/v*.pt | head -n 1)" --preset demo

test: venv
	$(BIN)/pytest -n 2 --dist worksteal

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy copt_uda prompt_gen embed train
