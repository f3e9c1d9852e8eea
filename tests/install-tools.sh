#!/bin/sh
# Installs the outside programs that the tests run, or those named, where that needs no password: as root, with apt.
set -eu
PATH="$PATH:/usr/sbin"

[ $# -gt 0 ] || set -- chromium influxdb mosquitto openssl postgresql prometheus
missing=
for tool in "$@"; do
  case $tool in
    javac) command -v javac >/dev/null || missing="$missing default-jdk-headless" ;;
    influxdb) command -v influxd >/dev/null || missing="$missing influxdb" ;;
    postgresql) ls /usr/lib/postgresql/*/bin/postgres >/dev/null 2>&1 || missing="$missing postgresql" ;;
    zookeeper) [ -e /usr/share/java/zookeeper.jar ] || missing="$missing zookeeper" ;;
    *) command -v "$tool" >/dev/null || missing="$missing $tool" ;;
  esac
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null || [ "$(id -u)" != 0 ]; then
  echo "these are missing; on Debian, run: sudo apt-get install$missing" >&2
  exit 1
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
