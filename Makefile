# CUDA=cuda12 suits a torch built for CUDA 12. PHOTOS is a folder of JPEGs for the demo.
PYTHON ?= python3
CUDA ?= cuda13
VENV ?= .venv
READY := $(VENV)/.ready-$(CUDA)
TORCH := $(if $(filter cuda12,$(CUDA)),torch<2.11,torch)

.PHONY: setup demo test lint benchmark simulate

setup: $(READY)

# torch goes first: it pins the CUDA libraries, and pip would otherwise take the newest for CuPy
# and then look for a torch that does without them.
$(READY): pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet '$(TORCH)' torchvision
	$(VENV)/bin/pip install --quiet --editable '.[cpu,torch,$(CUDA),dev]'
	touch $@

demo: $(READY)
	$(VENV)/bin/python examples/demo.py $(if $(PHOTOS),"$(PHOTOS)")

test: $(READY)
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest -q -n auto --maxprocesses 8

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

benchmark: $(READY)
	$(VENV)/bin/python -m benchmarks

# Not part of `test`: a new compiler may bring instructions that the simulator lacks.
simulate: $(READY)
	FASTMIX_TEST_SIMULATE=1 OMP_NUM_THREADS=1 $(VENV)/bin/pytest -q -n auto --maxprocesses 8 \
		-k "host and build" tests/test_backends.py tests/test_gather.py
	$(VENV)/bin/python -m benchmarks.simulator
