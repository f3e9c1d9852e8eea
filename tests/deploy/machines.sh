# shellcheck shell=bash
# Sourced by the trials: imitation machines, each with its own network and its own copy-on-write
# /etc, /usr and /var. The trial becomes the first process of new namespaces, so nothing outlives it.
set -euo pipefail

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

need() {
  for tool in "$@"; do
    command -v "$tool" >/dev/null || fail "this trial needs $tool"
  done
}

if [[ ${FOGLINE_TRIAL_ISOLATED-} != yes ]]; then
  [[ $(id -u) == 0 ]] || fail "namespaces need root; use sudo"
  need unshare nsenter ip
  # Not in /tmp, which each machine has its own of.
  SCRATCH=$(mktemp -d /run/fogline-trial.XXXXXX)
  trap 'rmdir "$SCRATCH"' EXIT
  SCRATCH=$SCRATCH FOGLINE_TRIAL_ISOLATED=yes timeout --foreground --signal=KILL "${PATIENCE:-10m}" \
    unshare --mount --net --pid --mount-proc --kill-child "$0" "$@"
  exit
fi

REPOSITORY=$(cd "$(dirname "$0")/../.." && pwd)
DIST=$REPOSITORY/dist
mount -t tmpfs scratch "$SCRATCH"
ip link set lo up
[[ -f $DIST/SHA256SUMS ]] || fail "run \`make dist\` first"
(cd "$DIST" && sha256sum --quiet --check SHA256SUMS)

# A month of TLC trips with zones.
trips() {
  local shared=${FOGLINE_SHARED:-$REPOSITORY/../shared}
  realpath -e "${TRIPS:-$shared/data/green_tripdata_2023-01.parquet}" || fail "set TRIPS=FILE.parquet"
}

# Runs a shell command on a machine, from its home directory.
on() {
  "$REPOSITORY/tests/deploy/stand-ins/ssh" "$@"
}

machine_pid() {
  cat "$SCRATCH/$1/pid"
}

start_machine() {
  local dir=$SCRATCH/$1
  mkdir -p "$dir"/{home,tmp,services,bin}
  chmod 1777 "$dir/tmp"
  cp "$REPOSITORY"/tests/deploy/stand-ins/* "$dir/bin"
  mkfifo "$dir/ready"
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --mount --net bash -ec '
    trap "echo >$0/ready" EXIT
    for top in etc usr var; do
      mkdir "$0/$top" "$0/$top.work"
      mount -t overlay -o "lowerdir=/$top,upperdir=$0/$top,workdir=$0/$top.work" overlay "/$top"
    done
    mount --bind "$0/tmp" /tmp
    # Packages must not find the real systemd, and install far faster without the two indexes.
    for hidden in /run/systemd /var/lib/apt/lists /var/lib/man-db; do
      [[ ! -d $hidden ]] || mount -t tmpfs none $hidden
    done
    ip link set lo up
    echo $$ >"$0/pid" && echo >"$0/ready"
    exec sleep infinity' "$dir" &
  read -r <"$dir/ready"
  [[ -f $dir/pid ]] || fail "cannot make the machine $1"
}

# Both arguments are folders of results.
assert_same_answer() {
  local file rows
  for file in revenue.csv expensive.csv; do
    diff -q <(sort "$1/$file") <(sort "$2/$file") >/dev/null || fail "$file differs from \`fogline run\`'s"
    rows=$(($(wc -l <"$1/$file") - 1))
    ((rows > 0)) || fail "$file has no rows to compare"
    echo "$file equals \`fogline run\`'s ($rows rows)"
  done
}
