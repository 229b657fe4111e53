PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-fast test-gpu test-targets lint docs benchmark benchmark-gpu gpu-report results test-tools

demo: $(VENV)/.trainer
	@$(BIN)/onceseen demo $${FOLDER:+"$$FOLDER"} $${TASK:+--task "$$TASK"}

# One more than the cores, since many tests wait for a server.
test: $(VENV)/.dev test-tools
	$(BIN)/pytest --numprocesses 3 --dist worksteal

test-fast: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

test-gpu: $(VENV)/.dev
	$(BIN)/python -c 'from onceseen_trainer.encoders.devices import uses_gpu; uses_gpu("cuda")'
	$(BIN)/pytest tests/gpu

# ARM under emulation, the images and Triton. Their files have names that `make test` passes over.
test-targets: $(VENV)/.dev test-tools
	@sh tests/targets/install-tools.sh
	@mkdir -p build
	$(BIN)/pytest -o 'python_files=check_*.py' -rP --show-capture=stdout --basetemp build/targets \
		$(or $(TARGET:%=tests/targets/check_%.py),tests/targets)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python -m docs.generate

benchmark: $(VENV)/.dev test-tools
	$(BIN)/python -m benchmarks

benchmark-gpu: $(VENV)/.dev
	ONCESEEN_DEVICE=cuda $(BIN)/python -m benchmarks training-speed

gpu-report: $(VENV)/.dev
	$(BIN)/python -m benchmarks.gpu_report $(REPORT)

results: $(VENV)/.trainer
	$(BIN)/python -m benchmarks.field $(STUDIES)

test-tools:
	@sh tests/install-tools.sh

$(BIN)/pip:
	@$(PYTHON) -m venv $(VENV)

# uv saves minutes, and the tests need it anyway.
define install
@$(BIN)/python -m pip install --quiet --disable-pip-version-check "uv>=0.14"
@$(BIN)/python -m uv pip install --quiet --system-certs --compile-bytecode --editable '.[$(1)]'
@touch $@
endef

$(VENV)/.trainer: pyproject.toml | $(BIN)/pip
	@echo "Installing into $(VENV). The first time, PyTorch can make this take a few minutes."
	$(call install,trainer)

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(call install,dev)
