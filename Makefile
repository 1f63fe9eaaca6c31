# Each target sets up what it needs in .venv. Only Python and Rust must be installed.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find src -name '*.rs')
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python

.PHONY: demo test test-real test-install lint bench clean

demo: .venv/.built
	$(BIN)/python examples/digits.py

test: .venv/.built .venv/.group-test
	cargo test --locked --release --lib
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

# Published results on public data, which is downloaded and cached.
test-real: .venv/.built .venv/.group-test .venv/.group-data
	$(BIN)/python -m pytest -q -m realdata

# The wheel, the source distribution and a git URL, in clean environments.
test-install: .venv/.tools
	$(BIN)/python tests/install.py

lint: .venv/.built .venv/.group-lint
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- -D warnings
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist tests/stubtest_allowlist.txt knnrs._knnrs

# For example: make bench FILTER="kd cities"
bench: .venv/.built .venv/.group-bench
	$(BIN)/python benches/run.py $(FILTER)

clean:
	rm -rf .venv target python/knnrs/*.so

.venv/.tools:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1" "maturin>=1.9.4,<2"
	touch $@

.venv/.group-%: pyproject.toml | .venv/.tools
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

.venv/.built: $(SOURCES) | .venv/.tools
	VIRTUAL_ENV=$(CURDIR)/.venv $(BIN)/maturin develop --release --locked
	touch $@
