#!/usr/bin/env bash
# Checks the packages with Debian's and systemd's own tools, and takes one through its life.
# shellcheck source=tests/deploy/machines.sh
. "$(dirname "$0")/machines.sh"
need lintian systemd-analyze strace zsh fish

# In tenths, on systemd's scale from 0 to 10.
MAX_EXPOSURE=15
MAX_BINARY_BYTES=30000000
GLIBC=2.34

# The system calls that the arguments stand for, where those that start with @ are systemd's groups.
expand_calls() {
  local name members
  for name; do
    if [[ $name == @* ]]; then
      mapfile -t members < <(systemd-analyze syscall-filter "$name" | grep -oP '^ +\K[@\w-]+')
      expand_calls "${members[@]}"
    else
      echo "$name"
    fi
  done
}

# No systemd runs here to enforce the units' filter, so this compares it with what a job really calls.
assert_filter_suffices() {
  local allowed denied used refused
  read -ra allowed < <(grep -oP '^SystemCallFilter=\K@.*' "$REPOSITORY"/packaging/*.service.in)
  read -ra denied < <(grep -oP '^SystemCallFilter=~\K.*' "$REPOSITORY"/packaging/*.service.in)
  cp "$REPOSITORY/configs/jobs/zones.sql" "$(trips)" -t "$SCRATCH/pi/home"
  # shellcheck disable=SC2016 # The machine's shell expands these.
  on pi 'set -e
    traced() { exec strace -DD -f -qq -o "$1.calls" fogline "$@" 2>"$1.log"; }
    fogline init traced --cloud localhost --fog fog@localhost >/dev/null
    traced fog --config traced/fog/fog.toml &
    fog=$!
    traced edge --config traced/edge-1/edge.toml --input trips=$(ls *.parquet) &
    (traced cloud --config traced/cloud/cloud.toml --job zones.sql --policy fog --exit-when-done)
    kill $fog && wait'
  used=$(grep -ohP '^\d+ +\K\w+(?=\()' "$SCRATCH"/pi/home/*.calls | sort -u)
  grep -qx fdatasync <<<"$used" || fail "the job was not traced"
  refused=$(comm -23 <(echo "$used") <(expand_calls "${allowed[@]}" | grep -vxFf <(expand_calls "${denied[@]}") | sort -u))
  [[ -z $refused ]] || fail "the units would refuse these system calls: $refused"
  echo "the units allow all $(wc -l <<<"$used") system calls that the three roles made"
}

lintian --allow-root --fail-on error,warning "$DIST"/*.deb

cp "$DIST"/fogline_*_"$(dpkg --print-architecture)".deb "$SCRATCH/fogline.deb"
start_machine pi
on pi "dpkg -i $SCRATCH/fogline.deb"
for role in cloud fog edge; do
  on pi "systemd-analyze verify --recursive-errors=no fogline-$role.service"
  on pi "systemd-analyze security --offline=true --threshold=$MAX_EXPOSURE fogline-$role.service" | tail -n 1
  on pi "install -d -o fogline /var/lib/fogline/$role &&
    runuser -u fogline -- fogline $role --config /etc/fogline/$role/$role.toml --check"
done
on pi "bash -n /usr/share/bash-completion/completions/fogline"
on pi "zsh -n /usr/share/zsh/vendor-completions/_fogline"
on pi "fish -c 'complete -C \"fogline cloud --uplink-ma\"'" | grep -e --uplink-max
assert_filter_suffices

on pi "fogline init site && fogline-setup site/fog-1"
on pi "echo 'cpu-budgt = 1' >>site/fog-1/fog.toml; fogline-setup site/fog-1; [[ \$? == 2 ]]" ||
  fail "fogline-setup took a wrong config"
on pi "! grep budgt /etc/fogline/fog/fog.toml && kill -0 \$(cat \$MACHINE/services/fogline-fog.pid)" ||
  fail "a wrong config disturbed the service"
on pi "dpkg -i $SCRATCH/fogline.deb && grep -q '^keys' /etc/fogline/fog/fog.toml" ||
  fail "an upgrade replaced the config"
on pi "systemctl stop fogline-fog && dpkg --purge fogline && [[ ! -e /etc/fogline && -d /var/lib/fogline/fog ]]" ||
  fail "a purge must take the keys and leave the state"

for package in "$DIST"/*.deb; do
  bytes=$(dpkg-deb --contents "$package" | awk '$6 == "./usr/bin/fogline" { print $3 }')
  ((bytes > 0 && bytes < MAX_BINARY_BYTES)) || fail "the binary in $package has $bytes bytes"
  [[ $(dpkg-deb --field "$package" Depends) == *"libc6 (>= $GLIBC)"* ]] || fail "$package needs another glibc than $GLIBC"
done
echo PASSED
