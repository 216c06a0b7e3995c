PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
# Where `make rigs` puts helm and Python 3.12, for a machine that has none of its own.
RIGS := $(or $(FABRICMAP_RIGS),$(HOME)/.cache/fabricmap-rigs)
export PIP_DISABLE_PIP_VERSION_CHECK := 1
# uv checks each download against these hashes, those for building a wheel too.
INSTALL := uv pip install --quiet --python $(BIN)/python \
	--constraints requirements/hashes.txt --build-constraints requirements/hashes.txt

.PHONY: demo test test-fast rigs lint bench simulate months judge fuzz mutants dist images clouds packages reference lock

demo: $(VENV)/.core
	examples/demo.sh

# Compiled first, or under PYTHONDONTWRITEBYTECODE each of many child processes would do it again.
test: $(VENV)/.dev
	python -m compileall -q --invalidation-mode checked-hash shared functions
	pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

# Runs the tests that need no rig and are not slow. tests/rigs/marks.py derives the `rig` marker.
test-fast: $(VENV)/.dev
	python -m compileall -q --invalidation-mode checked-hash shared functions
	pytest --numprocesses 2 --dist loadfile -m "not rig and not slow" $(ARGS)

rigs:
	tests/rigs/install.sh

lint: $(VENV)/.dev $(VENV)/checkov/.ready
	ruff check .
	ruff format --check .
	mypy
	lint-imports --no-cache
	$(VENV)/checkov/bin/python -P tests/scan_terraform.py

bench: $(VENV)/.dev
	python -m tests.bench $(ARGS)

simulate: $(VENV)/.dev
	python -m tests.simulation 10000

months: $(VENV)/.dev
	python -m tests.quarantine.months $(ARGS)

judge: $(VENV)/.dev
	python -m tests.judge $(ARGS)

fuzz: $(VENV)/.dev
	$(INSTALL) --group fuzz
	python -m tests.fuzz $(ARGS)

# mutmut expects a package in `src`, so it runs in a folder of links. pyproject.toml configures it.
mutants: $(VENV)/.dev
	$(INSTALL) --group mutants
	rm -rf .mutmut_cache && mkdir .mutmut_cache
	ln -s ../shared .mutmut_cache/src
	ln -s ../tests ../pyproject.toml .mutmut_cache
	cd .mutmut_cache && mutmut run $(ARGS) && mutmut results | sed '/not checked/d'

dist: $(VENV)/.dev
	PATH="$$PATH:$(RIGS)/terraform/bin:$(RIGS)/python312/bin" \
		uv run --quiet --isolated --no-project --python 3.12 python infra/function-builder/dist.py $(ARGS)

images: $(VENV)/.dev
	pytest --timeout 3600 tests/images/check_images.py $(ARGS)

clouds: $(VENV)/.dev
	pytest --timeout 3600 tests/infra/aws/check_*.py $(ARGS)

packages: $(VENV)/.dev
	python infra/packages/build.py $(ARGS)

reference: $(VENV)/.dev
	python -m tests.docs.reference

lock: $(VENV)/.dev
	requirements/lock.sh $(ARGS)

$(VENV)/.core: pyproject.toml requirements/all.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --require-hashes --requirement requirements/installer.txt
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(INSTALL) --compile-bytecode --group dev --editable '.[all]'
	touch $@

# checkov's dependencies clash with ours, so it has an environment of its own.
$(VENV)/checkov/.ready: requirements/checkov.txt | $(VENV)/.core
	uv venv --quiet --clear --python $(BIN)/python $(@D)
	uv pip sync --quiet --python $(@D)/bin/python --require-hashes --only-binary :all: $<
	touch $@
