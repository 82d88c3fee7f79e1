BIN := .venv/bin
SERVER := .venv/.server
READY := .venv/.ready
STACKS := .tools/stacks
NODE := .tools/node/.ready
NODE_PACKAGES := openai@7.83.0 ai@6.0.347 @ai-sdk/anthropic@3.0.146 @ai-sdk/openai@3.0.141 \
	@anthropic-ai/claude-code@2.1.358 \
	@opentelemetry/exporter-trace-otlp-http@0.223.3 @opentelemetry/sdk-trace-base@2.12.2
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(NEW_ENOUGH) 2>/dev/null && break; done; echo $$name)
# Three processes keep two cores busy, since tests also wait.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
# Where it is allowed, other people's frameworks run in a network that has only loopback.
LOOPBACK_ONLY = $(if $(shell unshare --net ip link set lo up 2>/dev/null && echo allowed), \
	unshare --net sh -c 'ip link set lo up && exec "$$@"' sh)

# The tests start Python hundreds of times, and each start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-stacks test-citus lint examples bench

demo: $(SERVER)
	$(BIN)/cachewhy demo

test: $(READY)
	$(PYTEST) -m "not slow"

# More seeds of the seeded tests, and long runs with real programs.
test-slow: $(READY)
	$(PYTEST) -m slow

# The client libraries and frameworks, in environments of their own.
test-stacks: $(NODE) | $(BIN)/uv
	UV_PROJECT_ENVIRONMENT=$(STACKS) $(BIN)/uv sync --frozen --quiet --compile-bytecode \
		--no-dev --extra server --group stacks
	UV_PROJECT_ENVIRONMENT=.tools/older $(BIN)/uv sync --frozen --quiet --no-dev --group older
	$(LOOPBACK_ONLY) $(STACKS)/bin/pytest tests/stacks

# Needs the Citus extension in the PostgreSQL that is installed.
test-citus: $(READY)
	$(BIN)/pytest tests/citus

$(NODE): Makefile
	npm install --prefix .tools/node --ignore-scripts --no-audit --no-fund $(NODE_PACKAGES)
	@touch $@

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
