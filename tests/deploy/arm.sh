#!/usr/bin/env bash
# The aarch64 binary, under qemu, as edge and fog to a native cloud.
# shellcheck source=tests/deploy/machines.sh
. "$(dirname "$0")/machines.sh"
need qemu-aarch64

data=$(trips)
job=$REPOSITORY/configs/jobs/zones.sql
cd "$SCRATCH"
for arch in x86_64 aarch64; do
  tar -xzf "$DIST"/fogline-*-$arch-linux.tar.gz --one-top-level=$arch --strip-components=1
done
native=(x86_64/bin/fogline)
emulated=(qemu-aarch64 -L /usr/aarch64-linux-gnu aarch64/bin/fogline)

"${native[@]}" run "$job" --input "trips=$data" --out expected
# With no operators on the fog, raw rows cross between the architectures; with all, partials do.
for policy in cloud fog; do
  "${emulated[@]}" init $policy >/dev/null
  "${native[@]}" cloud --config $policy/cloud/cloud.toml --job "$job" --policy $policy --exit-when-done &
  cloud=$!
  "${emulated[@]}" fog --config $policy/fog-1/fog.toml 2> >(tee $policy/fog.log >&2) &
  fog=$!
  "${emulated[@]}" edge --config $policy/edge-1/edge.toml --input "trips=$data" --speed 200000
  wait $cloud
  kill $fog
  wait $fog
  assert_same_answer $policy/cloud/out expected
done
grep -q 'now running [1-9]' fog/fog.log || fail "the emulated fog ran no operator"
echo PASSED
