PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test test-slow test-cluster lint bench constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	env -u SWEEP_DATA $(BIN)/python -m sweep.run --grid 0:20:5

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

test-slow: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m slow

test-cluster: install
	$(BIN)/pytest -m cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: install
	$(BIN)/python -m benchmarks $(ONLY)

constraints:
	{ echo '# The tested versions. `make constraints` writes them from .venv.'; \
	  $(BIN)/pip list --format freeze --exclude-editable --exclude pip | sed 's/+.*//'; } > constraints.txt
