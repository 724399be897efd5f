PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint

demo: $(VENV)/.has-s3
	$(VENV)/bin/daskmm demo --out demo-output

test: $(VENV)/.has-test
	$(VENV)/bin/pytest -q --numprocesses auto --maxprocesses 8 --dist loadfile

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable ".[$*]"
	touch $@
