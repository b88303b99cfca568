PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test test-all kernels lint setup benchmark gpu-suite

demo: setup
	$(BIN)/dsb demo

PYTEST := OMP_NUM_THREADS=1 PYTHONPATH="$(CURDIR)/tests" PYTHONDONTWRITEBYTECODE= $(BIN)/pytest

# What the releases gave and stored, and the faster tests of most packages.
QUICK := pinned test_manual.py config/test_loading.py readers slurm stats selection report \
	download/test_schedule.py download/test_network.py images/test_colour_models.py \
	images/test_dicom.py kernels/test_resize.py store/test_damage.py loader/cpu loader/plan \
	writer/test_accounting.py writer/test_options.py writer/test_sampling.py writer/test_storage.py \
	training/test_learner.py training/test_run.py studies/test_metadata.py studies/test_verdicts.py

quick: lint
	HF_HUB_OFFLINE=1 $(PYTEST) -q -n 2 --dist worksteal -m "not slow" $(addprefix tests/,$(QUICK))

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
