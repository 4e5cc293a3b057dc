# Every path here is relative, so the checkout may sit in a folder with a space in its name.
PYTHON ?= python3
BIN := .venv/bin
CDK := node_modules/.package-lock.json
EXTRAS := local,deploy,test
# Many containers set this. uv installs no bytecode, so each process would compile every library that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo bench test test-long soak test-iam lint deploy requirements node

demo: .venv/has-$(if $(filter --local-model,$(ARGS)),local-model,local)
	@$(BIN)/llmjobs demo $(ARGS)

deploy: $(CDK) .venv/has-deploy
	@$(BIN)/llmjobs deploy $(ARGS)

test: $(CDK) lint
	$(BIN)/pytest -n auto --dist loadfile $(ARGS)

test-long: $(CDK) .venv/has-$(EXTRAS)
	LONG_TESTS=1 $(BIN)/pytest -n auto --maxschedchunk 1 tests/faults tests/integration/test_contract.py $(ARGS)

soak: .venv/has-$(EXTRAS)
	$(BIN)/python -m tests.benchmarks.soak $(ARGS)

bench: .venv/has-local,deploy,bench
	@$(BIN)/python -m tests.benchmarks $(ARGS)

test-iam: $(CDK) .venv/has-$(EXTRAS)
	$(BIN)/pytest tests/e2e/deploy_with_iam.py $(ARGS)

lint: .venv/has-$(EXTRAS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Keeps the present pins where they still fit. ARGS=--upgrade moves them.
requirements: | $(BIN)/uv
	echo '-e .[$(EXTRAS),bench]' | $(BIN)/uv pip compile - --quiet --universal --python-version 3.11 --no-annotate \
		--custom-compile-command 'make requirements' --output-file requirements.txt $(ARGS)

# The stem names the extras to install. Nothing else in .venv is removed.
.venv/has-%: pyproject.toml requirements.txt | $(BIN)/uv
	grep == requirements.txt | $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints - -e '.[$*]'
	@touch '$@'

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
		{ echo 'llmjobs needs Python 3.11 or newer, and "$(PYTHON)" is not. Name one: make PYTHON=python3.13' >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "$$(grep '^uv==' requirements.txt)"

$(CDK): package-lock.json | node
	npm ci --no-audit --no-fund --loglevel=error

node:
	@node -e 'process.exit(+(parseInt(process.versions.node) < 20))' 2>/dev/null && command -v npm >/dev/null || \
		{ echo 'The AWS CDK needs Node.js 22 or newer, with npm: https://nodejs.org. "make demo" runs without it.' >&2; exit 1; }
	@node -e 'process.exit(+(parseInt(process.versions.node) < 22))' || \
		echo "Warning: Node.js $$(node --version) is no longer supported. Please install 22 or newer: https://nodejs.org" >&2
