PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all kernels lint setup benchmark gpu-suite

demo: setup
	$(BIN)/dsb demo

PYTEST := OMP_NUM_THREADS=1 PYTHONPATH="$(CURDIR)/tests" PYTHONDONTWRITEBYTECODE= $(BIN)/pytest

test: SELECTION = -m "not slow"
test test-all: export DSB_FOR_TESTS = 1
test test-all: setup
	$(MAKE) --no-print-directory -j 2 -o setup lint kernels
	$(PYTEST) -n 2 --dist worksteal $(SELECTION)

# These tests compile the main kernels beside the linters. Otherwise each pytest worker would.
kernels: setup
	$(PYTEST) -q tests/pinned/test_pixels.py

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
