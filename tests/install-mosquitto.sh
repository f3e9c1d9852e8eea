#!/bin/sh
# Installs the MQTT broker that the tests run, where that needs no password: as root, with apt.
set -eu
PATH="$PATH:/usr/sbin"

if command -v mosquitto >/dev/null && command -v openssl >/dev/null; then
  exit 0
fi
command -v apt-get >/dev/null
[ "$(id -u)" = 0 ]
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends mosquitto openssl
