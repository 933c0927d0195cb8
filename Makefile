PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test fuzz fuzz-pytorch sanitize lint docs benchmark

run: $(VENV)/.runs
	$(BIN)/python examples/softmax.py

test: $(VENV)/.tests
	tests/check_wheel.sh
	$(BIN)/lit --succinct --verbose tests/lit
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal

fuzz: $(VENV)/.tests
	$(BIN)/python tests/fuzz.py --seeds 0:5000 $(ARGS)

fuzz-pytorch: $(VENV)/.tests
	$(BIN)/python tests/fuzz_pytorch.py --seeds 0:2000 $(ARGS)

sanitize: $(VENV)/.tests
	$(BIN)/python tests/fuzz.py --corpus --seeds 0:300 --sanitize $(ARGS)

lint: $(VENV)/.tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.runs
	$(BIN)/python -m tilewright.tools.manual docs

benchmark: $(VENV)/.runs
	$(BIN)/pip install --quiet --editable '.[benchmark]'
	$(BIN)/python benchmarks/compare.py $(ARGS)
	$(BIN)/python benchmarks/chart.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.tests: $(VENV)/.runs
	$(BIN)/pip install --quiet --editable '.[dev,models,stablehlo,triton]'
	touch $@
