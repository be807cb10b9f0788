# Every target installs what it needs. Python 3.11 or later is required, and Node for all but demo and lint.
PYTHON ?= $(shell for name in python3 python3.13 python3.14 python3.12 python3.11 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
CONDA_CREATE := @command -v micromamba >/dev/null || { echo "This needs micromamba. Install that first." >&2; exit 1; }; \
	micromamba create --yes --quiet --channel conda-forge --prefix
CDK := node_modules/.bin/cdk
# Arguments for the CDK, pytest or the demo, as in: make deploy ARGS="-c email=me@example.com"
ARGS ?=
# Tests start hundreds of Python processes. Without cached bytecode, each would compile torch or boto3 again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install job-pythons demo test lint bench bootstrap diff deploy destroy lock
.PHONY: check-install check-rollout check-terraform check-sdk check-recipes check-five-days

install: .venv/.all-installed $(CDK)

# The Pythons in which the probe is tested. They need micromamba. Without one, `make test` skips the tests that use it.
job-pythons: $(addprefix .pythons/,torch/.installed 2.7/bin/python 3.8/bin/python 3.15/bin/python)

demo: .venv/.demo-installed
	$(BIN)/stallwatch demo $(ARGS)

# Three workers keep two cores busy, since many tests wait for real processes.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.all-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# deploy never bootstraps by itself, as that could overwrite a bootstrap stack that your organisation has customised.
bootstrap diff deploy destroy: install
	$(CDK) $@ $(ARGS)

# Installs the last commit as a user would, from a wheel and from a git URL. It downloads packages.
check-install: .venv/.all-installed
	$(BIN)/python -m tests.deployed.install_check

# Deploys exports to the loopback server: by CreateStack, and to several accounts with one place for alerts.
check-rollout: .venv/.all-installed
	$(BIN)/pytest tests/rollout/check_export.py tests/rollout/check_organization.py $(ARGS)

# Starts a job with each version of the SageMaker SDK, and runs it here with SageMaker's own launchers and torchrun.
check-sdk: .venv/.all-installed $(patsubst %,.pythons/%/.installed,torch sdk2 sdk3 toolkit)
	$(BIN)/pytest tests/probe/check_sdk.py $(ARGS)

# Runs the code in docs/recipes.md: each launch, and each script as it hangs, is killed and resumes on a CPU.
check-recipes: .venv/.all-installed $(patsubst %,.pythons/%/.installed,recipes sdk2 sdk3)
	$(BIN)/pytest tests/recipes/check_recipes.py $(ARGS)

# Replays a five-day run with three restarts, and compares its account with the timeline's truth.
check-five-days: .venv/.all-installed
	$(BIN)/pytest tests/restart/check_five_days.py $(ARGS)

# Applies the Terraform module to the loopback server. TOFU is a conda environment with OpenTofu and the AWS provider.
TOFU ?= .tofu
check-terraform: .venv/.all-installed $(TOFU)/bin/tofu
	TOFU=$(abspath $(TOFU)) $(BIN)/pytest tests/rollout/check_terraform.py $(ARGS)

$(TOFU)/bin/tofu:
	$(CONDA_CREATE) $(abspath $(TOFU)) opentofu terraform-provider-aws

.pythons/%/bin/python:
	$(CONDA_CREATE) $(abspath .pythons/$*) python=$*

# These stay out of .venv and the lock: torch is large, and the two SDKs can't be installed together.
PACKAGES_torch := torch==2.13.0 numpy dill cloudpickle
PACKAGES_recipes := $(PACKAGES_torch) transformers==5.27.1 accelerate==1.16.0 lightning==2.6.6 rich
PACKAGES_sdk2 := 'sagemaker>=2,<3'
PACKAGES_sdk3 := sagemaker-train
PACKAGES_toolkit := sagemaker-training
.pythons/%/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile $(PACKAGES_$*)
	@touch $@

# Needs uv. Add ARGS=--upgrade to move to newer versions.
lock:
	uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)
	npm install --package-lock-only --omit-lockfile-registry-resolved --no-audit --no-fund

$(BIN)/python:
	$(if $(PYTHON),,$(error Stallwatch needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

.venv/.demo-installed: requirements.lock pyproject.toml | $(BIN)/python
	$(PIP) --constraint requirements.lock --editable '.[sandbox]'
	@touch $@

.venv/.all-installed: requirements.lock pyproject.toml | $(BIN)/python
	$(PIP) --no-deps --requirement requirements.lock --editable .
	@touch $@ .venv/.demo-installed

$(CDK): package-lock.json
	@command -v npm >/dev/null || { echo "The AWS CDK needs Node.js and npm. Install them, then try again." >&2; exit 1; }
	npm ci --no-audit --no-fund
	@touch $@
