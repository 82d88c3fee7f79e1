BIN := .venv/bin
SERVER := .venv/.server
READY := .venv/.ready
STACKS := .tools/stacks
NODE_OPENAI := .tools/node/node_modules/openai
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(NEW_ENOUGH) 2>/dev/null && break; done; echo $$name)

.PHONY: demo test test-stacks lint examples bench

demo: $(SERVER)
	$(BIN)/cachewhy demo

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The client libraries and frameworks, in an environment of their own.
test-stacks: $(NODE_OPENAI) | $(BIN)/uv
	UV_PROJECT_ENVIRONMENT=$(STACKS) $(BIN)/uv sync --frozen --quiet --compile-bytecode \
		--no-dev --extra server --group stacks
	$(STACKS)/bin/pytest tests/stacks

$(NODE_OPENAI):
	npm install --prefix .tools/node --ignore-scripts --no-audit --no-fund openai@7.83.0

examples: $(READY)
	$(BIN)/python -m examples

# `make bench PARTS="sdk --quick"` runs less.
bench: $(READY)
	@$(BIN)/python -m benchmarks $(PARTS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	@$(PYTHON) $(NEW_ENOUGH) 2>/dev/null || { echo "cachewhy needs Python 3.11 or newer." \
		"Install it, or name yours: make PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

# The demo does not wait for the development tools, and --inexact keeps them if they are there.
$(SERVER): pyproject.toml uv.lock | $(BIN)/uv
	$(BIN)/uv sync --frozen --quiet --compile-bytecode --no-dev --extra server --inexact
	@touch $@

$(READY): pyproject.toml uv.lock | $(BIN)/uv
	$(BIN)/uv sync --frozen --quiet --compile-bytecode
	@touch $@
