BIN := .venv/bin
UV := $(or $(shell command -v uv),.uv/bin/uv)
# Where Python may not write bytecode, as in many containers, each worker would compile PyTorch anew.
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv --editable

.PHONY: run test quick lint packages benchmark gpu

run: .venv/installed
	$(BIN)/fbod-search experiments.yaml

test: .venv/installed-dev
	$(BIN)/python -m compileall -q fbod search strategies
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

quick: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

packages: | $(UV)
	.ci/check-packages $(abspath $(UV))

benchmark: .venv/installed
	$(BIN)/python -m benchmarks $(ARGS)

# All that needs a GPU. DATA is a folder that holds halmstad-birds and bccd.
gpu: .venv/installed-dev
	$(BIN)/pytest tests/fbod/runtime/test_gpu.py
	$(BIN)/python -m benchmarks epoch throughput --data $(DATA)/halmstad-birds
	$(BIN)/fbod-search examples/halmstad-table.yaml --set data.path=$(DATA)/halmstad-birds
	$(BIN)/fbod-search examples/bccd-active.yaml --set data.path=$(DATA)/bccd

# From /, where pyenv does not see .python-version: any Python will do for fetching uv.
.uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet --quiet --disable-pip-version-check uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

# The MATLAB reader needs a C compiler. Where it cannot be built, reading such labels says so.
.venv/installed: pyproject.toml .venv/pyvenv.cfg | $(UV)
	$(INSTALL) .
	@$(INSTALL) '.[matlab]' 2>/dev/null || echo "Installed without the reader of MATLAB labels."
	touch $@

.venv/installed-dev: .venv/installed | $(UV)
	$(INSTALL) . --group dev
	touch $@
