# The first Python that is new enough. Under pyenv, .python-version may name one that is not installed.
PYTHON ?= $(shell for python in python3 "env PYENV_VERSION=3.14 python3.14" "env PYENV_VERSION=3.15 python3.15" python; \
	do $$python -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2> /dev/null && echo $$python && break; done)
VENV ?= .venv
BIN = $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test pytest quick lint types docs install

demo: $(VENV)/installed
	$(BIN)/python train_teacher.py

# mypy takes minutes on one core, so the tests run beside it.
test: lint docs
	$(MAKE) -j2 --output-sync types pytest

pytest: install
	$(BIN)/pytest -n auto --dist worksteal

quick: lint
	$(BIN)/pytest -n auto --dist worksteal -q -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache

types: install
	$(BIN)/mypy

docs: install
	$(BIN)/python docs/make_site.py
	$(BIN)/zensical build --clean --strict

install: $(VENV)/installed-dev

$(VENV)/installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/installed

$(VENV)/pyvenv.cfg:
	$(or $(PYTHON),$(error imt-gym needs Python 3.14 or later. Install it, or name it: make PYTHON=/path/to/python)) -m venv $(VENV)
