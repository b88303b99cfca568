PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint setup benchmark gpu-suite

demo: setup
	$(BIN)/dsb demo

test: export DSB_FOR_TESTS = 1
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup:
	@PYTHON="$(PYTHON)" sh scripts/setup.sh

benchmark: setup
	$(BIN)/python benchmarks/throughput.py $(if $(IMAGES),--images "$(IMAGES)")

gpu-suite: setup
	$(BIN)/python benchmarks/throughput.py --gpu-suite --out gpu-suite.json
