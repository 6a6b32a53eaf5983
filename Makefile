# Each target builds the virtual environment it needs, and again when pyproject.toml changes.
PYTHON ?= python3
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
INSTALL = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check
TEST_TOOLS = hatchling hypothesis pandas polars pytest pytest-xdist

.PHONY: demo test lint test-oldest test-newest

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

# The plain install, at each end of the versions that pyproject.toml allows. Tests of extras skip.
test-oldest test-newest: test-%: .venv-%/.installed
	$(ONE_THREAD) .venv-$*/bin/pytest -n 2

.venv-demo/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(INSTALL) -e .
	touch $@

# torch goes first, so that d3rlpy finds the tested release and fetches no other.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(INSTALL) torch==2.13.0
	$(INSTALL) -e ".[dev,control,d3rlpy,dask,minari,rllib,sb3,sepsis]"
	touch $@

.venv-newest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(INSTALL) -e . $(TEST_TOOLS)
	touch $@

.venv-oldest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' $< > $(@D)/oldest.txt
	$(INSTALL) -e . $(TEST_TOOLS) --constraint $(@D)/oldest.txt
	touch $@
