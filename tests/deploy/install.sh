#!/usr/bin/env bash
# `fogline demo` outside the checkout, after each way of installing it. Arguments go to `cargo install`.
set -euo pipefail

# This comes first, because it may need the network. It builds what is committed.
if [[ -z ${CARGO_ROOT-} ]]; then
  CARGO_ROOT=$(mktemp -d)
  trap 'rm -r "$CARGO_ROOT"' EXIT
  checkout=$(git rev-parse --show-toplevel)
  cargo install --locked --profile dist --git "file://$checkout" --rev "$(git rev-parse HEAD)" --root "$CARGO_ROOT" "$@" fogline
  CARGO_ROOT=$CARGO_ROOT "$0"
  exit
fi
# shellcheck source=tests/deploy/machines.sh
. "$(dirname "$0")/machines.sh"

# The sources are hidden, so that nothing can be read by a path that was compiled in.
demo() {
  local dir hide=true
  for dir in "$REPOSITORY" "${CARGO_HOME:-$HOME/.cargo}"; do
    hide+="; [[ ! -d ${dir@Q} ]] || mount -t tmpfs none ${dir@Q}"
  done
  on "$1" "set -e; $2 >install.log; $hide; fogline demo --speed 8000 2>log || { tail log; false; }" |
    tee "$SCRATCH/$1.out"
  grep -q 'equals the single-process answer' "$SCRATCH/$1.out" || fail "$1: the demo compared nothing"
  echo "$1: the demo gives the right answer"
}

cp "$CARGO_ROOT/bin/fogline" "$DIST"/* "$SCRATCH"
for machine in deb archive cargo; do
  start_machine $machine
done
demo deb "dpkg -i $SCRATCH/fogline_*_$(dpkg --print-architecture).deb"
demo archive "tar -xzf $SCRATCH/fogline-*-$(uname -m)-linux.tar.gz --strip-components=1 -C /usr/local"
demo cargo "cp $SCRATCH/fogline /usr/local/bin"
echo PASSED
