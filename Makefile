PYTHON ?= python3
PYTEST_ARGS ?=
BENCH_ARGS ?=
FUZZ_ARGS ?=
SOAK_ARGS ?=
SANDBOX_ARGS ?= 0:500
COVERAGE_ARGS ?=
DIST_PYTHONS ?= 3.11 3.12 3.13 3.14 3.15 3.14t

DEV := .venv
DEMO := .venv-demo
DIST := .venv-dist
PROGRAMS := .programs
ENGINES := .engines
CLUSTER := .cluster
IN_DEV := PATH="$(CURDIR)/$(DEV)/bin:$$PATH"
PIP := -m pip install --quiet --disable-pip-version-check
BUILD_INPUTS := pyproject.toml setup.py $(shell find csrc)
PACKAGE := $(shell find rawprobe -type f ! -name '*.pyc' ! -name '*.so')
NATIVE_MODULES := $(patsubst csrc/bindings/%.pyx,rawprobe.%,$(wildcard csrc/bindings/*.pyx))

# What scripts/run-tests runs side by side, slowest first. The longest folders go in parts.
parts = $(foreach letters,[g-l] [!a-p] p [a-f] [m-o],'$(1)/test_$(letters)*.py')
SLOW := tests/verify tests/engine tests/faults
NEED_PROGRAMS := tests/private tests/generated_sandboxes
APART := tests/sandboxes tests/programs $(NEED_PROGRAMS) tests/containers tests/cluster
FOLDERS := $(sort $(patsubst %/,%,$(dir $(wildcard tests/*/test_*.py))))
SUITES := $(SLOW) $(call parts,tests/sandboxes) $(filter-out $(SLOW) $(APART),$(FOLDERS))
ENGINE_SUITES := tests/containers/test_relays.py 'tests/containers/test_images.py tests/containers/test_recipes.py' \
	$(foreach engine,docker podman rootless,'tests/containers/test_set_ups.py -k $(engine)')
run_tests = $(IN_DEV) $(if $(PYTEST_ARGS),python -m pytest $(2) $(PYTEST_ARGS),scripts/run-tests $(1))

export PYTHON
.PHONY: demo test programs engines cluster lint dist dist-matrix
.PHONY: bench sandboxes fuzz soak coverage gvisor clean
.PHONY: bytecode build-tools demo-tools test-tools programs-tools dist-tools bench-tools
.NOTPARALLEL:

demo: demo-tools $(DEMO)/installed
	@$(DEMO)/bin/rawprobe demo

test: test-tools bytecode
	$(call run_tests,$(SUITES))

programs: test-tools bytecode $(PROGRAMS)/fetched
	$(call run_tests,$(call parts,tests/programs) $(NEED_PROGRAMS),tests/programs $(NEED_PROGRAMS))

sandboxes: test-tools bytecode $(PROGRAMS)/fetched
	$(IN_DEV) python tests/generated_sandboxes/run.py $(SANDBOX_ARGS)

engines: test-tools bytecode $(ENGINES)/fetched
	$(call run_tests,$(ENGINE_SUITES),tests/containers)

cluster: test-tools bytecode $(CLUSTER)/fetched
	$(IN_DEV) python -m pytest tests/cluster $(PYTEST_ARGS)

lint: $(DEV)/installed
	$(DEV)/bin/ruff check
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/mypy
	$(DEV)/bin/mypy --platform darwin
	$(DEV)/bin/python -m mypy.stubtest $(NATIVE_MODULES)

dist: dist-tools $(DIST)/requirements
	$(DIST)/bin/python scripts/distcheck

dist-matrix: dist-tools $(DIST)/requirements
	$(DIST)/bin/python scripts/distcheck --matrix $(DIST_PYTHONS)

bench: bench-tools $(DEV)/installed $(DEV)/bench-requirements $(PROGRAMS)/fetched
	$(IN_DEV) python -m benchmarks $(BENCH_ARGS)

fuzz: test-tools $(DEV)/installed
	$(IN_DEV) python tests/fuzz/run.py $(FUZZ_ARGS)

soak: test-tools $(DEV)/installed
	$(IN_DEV) python tests/soak/run.py $(SOAK_ARGS)
	$(IN_DEV) python tests/soak/watcher.py

coverage: test-tools $(DEV)/installed
	$(IN_DEV) python tests/coverage/run.py $(COVERAGE_ARGS)

gvisor: test-tools $(DEV)/installed
	$(IN_DEV) python -m pytest tests/runsc/cases.py $(PYTEST_ARGS)

clean:
	rm -rf $(DEV) $(DEMO) $(DIST) $(PROGRAMS) $(ENGINES) $(CLUSTER) build dist rawprobe.egg-info rawprobe/*.so

build-tools test-tools programs-tools dist-tools bench-tools:
	@scripts/system-packages $(@:-tools=)

# Where PYTHONDONTWRITEBYTECODE is set, each of the tests' commands would compile the package anew.
bytecode: $(DEV)/installed
	@$(DEV)/bin/python -m compileall -q rawprobe

# The demo has a loopback fallback, so it goes on without these.
demo-tools:
	@scripts/system-packages demo || true

# setuptools would otherwise ship files left in build/ by an earlier build.
$(DEMO)/installed: $(BUILD_INPUTS) $(PACKAGE) | build-tools
	rm -rf build/lib.*
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/python $(PIP) .
	@touch $@

$(PROGRAMS)/fetched: scripts/fetch-programs | programs-tools
	scripts/fetch-programs $(PROGRAMS)
	@touch $@

$(ENGINES)/fetched: scripts/fetch-engines | programs-tools
	scripts/fetch-engines $(ENGINES)
	@touch $@

$(CLUSTER)/fetched: scripts/fetch-cluster | build-tools
	scripts/fetch-cluster $(CLUSTER)
	@touch $@

$(DEV)/requirements: requirements-dev.txt | build-tools
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/python $(PIP) -r $<
	@touch $@

$(DEV)/bench-requirements: benchmarks/requirements.txt $(DEV)/requirements
	$(DEV)/bin/python $(PIP) -r $<
	@touch $@

$(DIST)/requirements: requirements-dist.txt | build-tools
	$(PYTHON) -m venv $(DIST)
	$(DIST)/bin/python $(PIP) --no-compile -r $<
	@touch $@

$(DEV)/installed: $(DEV)/requirements $(BUILD_INPUTS) | build-tools
	$(DEV)/bin/python $(PIP) --editable .
	@touch $@
