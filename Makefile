PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# The tests start Python hundreds of times, and each would compile everything anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test test-agents test-toolchains bench lint format docs constraints

demo: $(INSTALLED)
	rm -rf .demo
	$(BIN)/hardwon learn examples/expenses/cases.csv --instructions @examples/expenses/instructions.txt --state .demo
	$(BIN)/hardwon ask "Lena paid 23 euros for a taxi" --state .demo

check: lint
	$(BIN)/pytest -q -n auto --maxprocesses 8 -m 'not slow'

test: $(INSTALLED)
	$(BIN)/pytest -q -n auto --maxprocesses 8

# make test-agents [TESTS='-k Codex']; it installs the real coding agents into PROGRAMS.
PROGRAMS ?= .programs
test-agents: $(INSTALLED)
	$(BIN)/python tests/programs/run.py $(PROGRAMS) -q $(TESTS)

# make test-toolchains [TESTS='-k cargo']; it needs cargo, go, node and npm, and installs jest and vitest.
test-toolchains: $(INSTALLED)
	mkdir -p $(PROGRAMS)/toolchains
	cp tests/toolchains/package.json $(PROGRAMS)/toolchains
	npm install --prefix $(PROGRAMS)/toolchains --ignore-scripts --no-package-lock --no-audit --no-fund
	NODE_PACKAGES=$(abspath $(PROGRAMS))/toolchains/node_modules $(BIN)/pytest -q tests/toolchains $(TESTS)

# make bench TEACHER=openai:NAME [DATA=folder] [BENCH='--only learn gepa']; docs/benchmarks.md describes it.
# Without DATA, it builds the tasks from their public sources, which it clones into SOURCES.
SOURCES ?= benchmarks/.state/sources
BUILT_TASKS := benchmarks/.state/tasks
bench: $(INSTALLED)
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[meaning]' matplotlib==3.11.2
	$(if $(DATA),,$(BIN)/python benchmarks/tasks.py $(SOURCES) $(BUILT_TASKS))
	$(BIN)/python benchmarks/race $(or $(DATA),$(BUILT_TASKS)) $(if $(TEACHER),--teacher '$(TEACHER)') $(BENCH)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: $(INSTALLED)
	$(BIN)/python docs/generate.py

# Pin the newest versions that pyproject.toml allows.
constraints:
	rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[acp,cluster,local,mcp,meaning,otel,parquet,dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Hardwon needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv (about a minute)"
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[acp,cluster,local,mcp,otel,parquet,dev]'
	touch $@
