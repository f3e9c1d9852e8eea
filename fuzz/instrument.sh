#!/bin/sh
# Wraps rustc, and adds libFuzzer's coverage counters to Fogline's own crates only.
case "${CARGO_PKG_NAME:-}" in
fogline*)
    exec "$@" -Cpasses=sancov-module \
        -Cllvm-args=-sanitizer-coverage-level=4 \
        -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
        -Cllvm-args=-sanitizer-coverage-pc-table \
        -Cllvm-args=-sanitizer-coverage-trace-compares
    ;;
*) exec "$@" ;;
esac
