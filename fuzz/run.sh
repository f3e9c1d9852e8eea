#!/bin/sh
# Runs every target, or only $FUZZ_TARGET, for $1 seconds. An input that fails is left in fuzz/artifacts/.
set -eu
cd "$(dirname "$0")"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/../target}"

# The versions that ship are the ones to fuzz.
cp ../Cargo.lock .
RUSTC_WRAPPER="$PWD/instrument.sh" cargo build --bins

for source in fuzz_targets/${FUZZ_TARGET:-*}.rs; do
    target=$(basename "$source" .rs)
    mkdir -p "corpus/$target" artifacts
    "$CARGO_TARGET_DIR/debug/$target" -max_total_time="$1" -timeout=10 -verbosity=0 -print_funcs=0 \
        -print_final_stats=1 -artifact_prefix="artifacts/$target-" "corpus/$target" ../tests/golden
done
