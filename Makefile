# Each target sets up what it needs in .venv, so all of them work on a fresh clone.
PYTHON ?= python3
GPU_PYTHON_VERSION ?= 3.12
GPU_RESULTS ?= gpu-results.json
BIN := .venv/bin

.PHONY: demo test lint bench gpu gpu-wheels docs

demo: .venv/installed
	$(BIN)/ck run program:train-bench

test: .venv/installed-test
	$(BIN)/python -m pytest -n auto --dist=loadfile

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs idle cores. CK_ENV is a checkout of ctuning/ck-env, without which CK 2 runs nothing.
bench: .venv/installed-full
	$(BIN)/python tests/benchmarks/gemm.py --shapes=large
	$(BIN)/python tests/benchmarks/gemm.py --shapes=mlp,lenet,lstm-lm
	$(BIN)/python tests/benchmarks/networks.py .networks
	$(BIN)/python tests/benchmarks/store.py
	$(BIN)/python tests/benchmarks/chatty.py
	$(if $(CK_ENV),$(BIN)/python tests/benchmarks/warm_run.py "$(CK_ENV)",@echo "Set CK_ENV to time ck run")

# Needs an NVIDIA GPU, nvcc, and a PYTHON that has PyTorch. After gpu-wheels it needs no network.
gpu:
	$(PYTHON) tests/benchmarks/gpu.py --file="$(GPU_RESULTS)"

gpu-wheels: .venv/installed
	$(BIN)/python tests/benchmarks/gpu.py --download=$(GPU_PYTHON_VERSION)

docs: .venv/installed
	$(BIN)/python docs/commands.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
