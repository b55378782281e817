# `make demo` and `make test` set everything up themselves. Override PYTHON to choose a stack:
# Python 3.11 on x86-64 Linux gets the TFF stack, and any other Python 3.10+ the current one.
PYTHON ?= $(shell python3.11 -c '' 2>/dev/null && echo python3.11 || echo python3)
VENV ?= .venv
BIN = $(VENV)/bin
PINS = lct_tf/tff_stack/requirements.txt
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-warn-conflicts
TFF_FITS = import sys, lct_tf.tff_stack as stack; sys.exit(not stack.fits_here())

.PHONY: demo test lint lint-pages android docs setup pins

demo: setup
	$(BIN)/lct federate --dataset=digits --partition=dirichlet --beta=0.5 --clients=10 --out=runs/demo

# Most of the tests' time goes into importing TensorFlow and building graphs, which huge pages and
# cached bytecode shorten.
test: export GLIBC_TUNABLES = glibc.malloc.hugetlb=1
test: export PYTHONDONTWRITEBYTECODE =
test: setup
	$(BIN)/python -m pytest -n 2 --dist=worksteal $(PYTEST_FLAGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=. $(BIN)/lint-imports
	$(BIN)/deptry lct_tf tff_pipelines experiments

# These two need Node, and Maven with a JDK.
lint-pages:
	npm install --silent --no-package-lock --no-audit --no-fund
	npm run --silent lint

android:
	mvn -B -q -f android verify

docs: setup
	$(BIN)/python -m tools.reference >docs/reference.md

setup: $(VENV)/installed

$(VENV)/installed: setup.py $(PINS) requirements/base.in requirements/dev.in
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' || { \
		echo "Python 3.10 or later is needed. Name one: make PYTHON=/path/to/python3.11"; exit 2; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@set -e; if $(BIN)/python -c '$(TFF_FITS)'; then \
		echo "Installing the TFF stack into $(VENV); this takes a few minutes."; \
		$(BIN)/python -m lct_tf.tff_stack --quiet --disable-pip-version-check -e .; \
		$(PIP) -c $(PINS) -r requirements/dev.in; \
	else \
		echo "TFF needs Python 3.11 on x86-64 Linux; the README says how to get it."; \
		echo "Installing the current stack, without TFF, into $(VENV); this takes a few minutes."; \
		$(PIP) -e '.[dev]'; \
	fi
	touch $@

# For maintainers; needs uv.
pins:
	uv pip compile requirements/tff.in --override requirements/tff-overrides.in --quiet \
		--python-version 3.11 --python-platform x86_64-manylinux_2_31 --no-header --no-annotate -o $(PINS)
