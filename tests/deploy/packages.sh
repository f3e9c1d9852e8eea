#!/usr/bin/env bash
# Checks the packages with Debian's and systemd's own tools, and takes one through its life.
# shellcheck source=tests/deploy/machines.sh
. "$(dirname "$0")/machines.sh"
need lintian systemd-analyze man zsh fish

# In tenths, on systemd's scale from 0 to 10.
MAX_EXPOSURE=15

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

on pi "fogline init site && fogline-setup site/fog-1"
on pi "echo 'cpu-budgt = 1' >>site/fog-1/fog.toml; fogline-setup site/fog-1; [[ \$? == 2 ]]" ||
  fail "fogline-setup took a wrong config"
on pi "! grep budgt /etc/fogline/fog/fog.toml && kill -0 \$(cat \$MACHINE/services/fogline-fog.pid)" ||
  fail "a wrong config disturbed the service"
on pi "dpkg -i $SCRATCH/fogline.deb && grep -q '^keys' /etc/fogline/fog/fog.toml" ||
  fail "an upgrade replaced the config"
on pi "systemctl stop fogline-fog && dpkg --purge fogline && [[ ! -e /etc/fogline && -d /var/lib/fogline/fog ]]" ||
  fail "a purge must take the keys and leave the state"
echo PASSED
