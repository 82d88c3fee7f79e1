BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint examples

demo: $(READY)
	$(BIN)/cachewhy demo

test: $(READY)
	$(BIN)/pytest

examples: $(READY)
	$(BIN)/python -m examples

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	python3 -m venv .venv
	$(BIN)/pip install --quiet uv

$(READY): pyproject.toml uv.lock | $(BIN)/uv
	$(BIN)/uv sync --frozen --quiet
	touch $@
