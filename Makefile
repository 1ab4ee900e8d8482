# Each target sets up its own environment in .venv, and needs only Python 3.11 or later.
PYTHON ?= python3
VENV := .venv
RUN := $(VENV)/bin/python

.PHONY: demo test lint docs newest bench study

demo: $(VENV)/has-base
	mkdir -p build/demo
	cd build/demo && $(CURDIR)/$(RUN) $(CURDIR)/docs/examples/wellbeing.py
	@echo "Wrote build/demo/wellbeing.html and build/demo/wellbeing.tex"

test: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(RUN) -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder -rs

lint: $(VENV)/has-lint
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

docs: $(VENV)/has-docs
	$(RUN) -m sphinx -W --keep-going -q docs build/docs

# The tests of interfaces to other libraries, on the newest Python and releases. uv installs those in seconds,
# without bytecode, which the first import must write or every worker would compile the libraries again.
NEWEST := build/newest
INTERFACES := tests/interfaces tests/formula/test_containers.py tests/formula/test_sample.py \
	tests/reporting/test_painters.py tests/inference/test_resampling.py::test_the_same_calls_run_on_a_dask_cluster
newest:
	rm -rf $(NEWEST)
	$(PYTHON) -m venv $(NEWEST)/tools
	$(NEWEST)/tools/bin/python -m pip install --quiet py-rattler uv
	$(NEWEST)/tools/bin/python .ci/newest_python.py $(NEWEST)/python
	$(NEWEST)/tools/bin/uv pip install --quiet --system-certs --python $(NEWEST)/python/bin/python \
		--editable ".[interfaces]"
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(NEWEST)/python/bin/python -m pytest -rs $(INTERFACES)

bench: $(VENV)/has-test
	for script in tests/benchmarks/bench_*.py; do $(RUN) $$script || exit 1; done

study: $(VENV)/has-test
	for script in tests/benchmarks/study_*.py; do OMP_NUM_THREADS=1 $(RUN) $$script || exit 1; done

$(VENV)/has-base: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(RUN) -m pip install --quiet --editable .
	touch $@

.PRECIOUS: $(VENV)/has-%
$(VENV)/has-%: $(VENV)/has-base
	$(RUN) -m pip install --quiet --editable ".[$*]"
	touch $@
