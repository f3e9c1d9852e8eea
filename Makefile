# `make demo` and `make test` share the dev profile, which builds far sooner than a release.

PYTHON ?= python3
VENV := .venv
TOOLS := $(VENV)/.installed
# Every target's tests look for the Python tools here.
export FOGLINE_PYTHON ?= $(CURDIR)/$(VENV)/bin/python

.PHONY: demo test test-mosquitto lint lint-dashboard install

demo:
	cargo run --locked -- demo $(ARGS)

# Without the Python tools or the outside programs the other tests still run, and those that need them say "skipped".
test:
	@$(MAKE) --no-print-directory $(TOOLS) || echo "skipped: the tests that need Python tools" >&2
	@tests/install-tools.sh || echo "skipped: the tests that need Chromium, InfluxDB, Mosquitto, PostgreSQL or Prometheus" >&2
	cargo test --locked --workspace

# Debian's broker hides some faults, so the MQTT tests also run on a newer one.
MOSQUITTO := target/mosquitto
$(MOSQUITTO):
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge 'mosquitto>=2.0.20'

test-mosquitto: $(MOSQUITTO) $(TOOLS)
	FOGLINE_MOSQUITTO=$(CURDIR)/$(MOSQUITTO)/sbin/mosquitto cargo test --locked --workspace --test suite mqtt::

lint: $(TOOLS) lint-dashboard
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	@tests/install-tools.sh shellcheck || { echo "install shellcheck first" >&2; false; }
	shellcheck --external-sources $$(git grep -IlE '^(#!.*[/ ](ba)?sh$$|# shellcheck shell=)' -- ':!*.md' ':!*.rs')
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy .

# The only target that needs Node.js.
lint-dashboard:
	cd src/observe/dashboard && npx --yes @biomejs/biome@2.6.11 ci --error-on-warnings .
	cd src/observe/dashboard && npx --yes --package typescript@7.1.2 tsc

.PHONY: fuzz
FUZZ_SECONDS ?= 30
fuzz:
	fuzz/run.sh $(FUZZ_SECONDS)

install:
	cargo install --locked --profile dist --path .

.PHONY: dist trial-guide trial-arm trial-install trial-packages

dist:
	packaging/dist.sh $(ARCHS)

# These try what `make dist` has made, and need root.
trial-guide trial-arm trial-install trial-packages:
	tests/deploy/$(@:trial-%=%).sh $(ARGS)

$(TOOLS): tests/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

# The jars of the `apache-flink` wheel, without the Python that it would bring.
FLINK := target/flink
$(FLINK): | $(TOOLS)
	$(VENV)/bin/pip install --quiet --no-deps --target $@ apache-flink-libraries==2.3.0

.PHONY: bench bench-parts test-failover test-scale-out

DIST := $(or $(CARGO_TARGET_DIR),target)/dist/fogline

# It needs a quiet machine, and rewrites the tables in docs/.
bench: $(TOOLS) $(FLINK)
	tests/install-tools.sh javac mosquitto nats-server postgresql
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r benches/requirements.txt
	cargo build --locked --profile dist
	$(VENV)/bin/python -m benches.peers --binary $(DIST) --flink $(FLINK) --docs docs $(ARGS)

bench-parts:
	cargo bench --locked --bench parts -- $(ARGS)

# With --workspace it reuses what `make test` has built.
test-failover: $(TOOLS)
	tests/install-tools.sh chromium zookeeper
	cargo test --locked --workspace --test suite scale_out -- --ignored --nocapture --test-threads 1 --skip flink

test-scale-out: $(FLINK)
	tests/install-tools.sh chromium javac zookeeper
	CI=true FOGLINE_FLINK=$(CURDIR)/$(FLINK) cargo test --locked --test suite scale_out -- --ignored --nocapture --test-threads 1

.PHONY: bench-sort
bench-sort: $(TOOLS)
	cargo build --locked --profile dist
	$(VENV)/bin/python benches/sort_scaling.py --binary $(DIST) $(ARGS)

# `make test` runs the first 12 of these seeds.
.PHONY: sql-seeds
SEEDS ?= 300
sql-seeds: $(TOOLS)
	FOGLINE_SQL_SEEDS=$(SEEDS) cargo test --locked --test suite sql::differential

.PHONY: sim trials

# `make test` runs the first 60 of these seeds.
sim:
	FOGLINE_SIM_SEEDS=10000 cargo test --locked --release --test sim -- --nocapture

# These run by the clock, one at a time, and need a quiet machine.
trials: $(TOOLS)
	cargo test --locked --release --test suite -- --ignored --nocapture --test-threads 1 --skip scale_out $(ONLY)

bench-scheduler: $(TOOLS)
	cargo bench --locked --bench scheduler
