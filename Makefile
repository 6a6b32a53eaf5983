# Each target builds the virtual environment it needs, and again when pyproject.toml changes.
PYTHON ?= python3
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
INSTALL = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint test-gymnasium

demo: .venv-demo/.installed
	.venv-demo/bin/opereg evaluate examples/frozen_lake.csv \
		--policy examples/frozen_lake_policy.csv --horizon 100 -e auto -e drl -e wpdis

# One BLAS thread each, or the two workers compete for the same cores.
test: .venv/.installed
	$(ONE_THREAD) .venv/bin/pytest -n 2

lint: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# d3rlpy pins gymnasium to 1.0.0, so the newest one needs an environment of its own.
test-gymnasium: .venv-gymnasium/.installed
	$(ONE_THREAD) .venv-gymnasium/bin/pytest -n 2 \
		tests/core/test_collection.py tests/plugins/test_environments*.py

.venv-demo/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(INSTALL) -e .
	touch $@

# torch goes first, so that d3rlpy finds the tested release and fetches no other.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(INSTALL) torch==2.13.0
	$(INSTALL) -e ".[dev,d3rlpy,dask,minari,plot,sb3,sepsis]"
	touch $@

.venv-gymnasium/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(INSTALL) -e ".[sepsis]" hypothesis pytest pytest-xdist
	$(INSTALL) --upgrade gymnasium
	touch $@
