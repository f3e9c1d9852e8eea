#!/usr/bin/env bash
# Builds an archive and a Debian package for each architecture, into dist/.
#
#   packaging/dist.sh [x86_64] [aarch64]
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

declare -A DEBIAN=([x86_64]=amd64 [aarch64]=arm64)
ROLES=(cloud fog edge)
HOST=$(uname -m)
BUILD=${CARGO_TARGET_DIR:-target}
STAGE=$BUILD/packages

fail() {
  echo "error: $1" >&2
  exit 1
}

# Names all that is missing now, rather than one thing after each long build.
check_tools() {
  local arch target missing=()
  command -v cargo >/dev/null || fail "install Rust first: https://rustup.rs"
  command -v dpkg-deb >/dev/null || missing+=("sudo apt-get install dpkg")
  command -v cc >/dev/null || missing+=("sudo apt-get install build-essential")
  for arch in "$@"; do
    [[ -v DEBIAN[$arch] ]] || fail "there are packages for x86_64 and aarch64, not for $arch"
    [[ $arch != "$HOST" ]] || continue
    command -v "$arch-linux-gnu-gcc" >/dev/null ||
      missing+=("sudo apt-get install gcc-${arch/_/-}-linux-gnu libc6-dev-${DEBIAN[$arch]}-cross")
    target=$arch-unknown-linux-gnu
    [[ -d $(rustc --print target-libdir --target "$target") ]] || missing+=("rustup target add $target")
  done
  # The man pages and completions come from the program itself, so one build must run here.
  if [[ " $* " != *" $HOST "* ]] && ! command -v "qemu-$1" >/dev/null; then
    missing+=("sudo apt-get install qemu-user")
  fi
  ((${#missing[@]} == 0)) || fail "some tools are missing; run:$(printf '\n  %s' "${missing[@]}")"
}

binary() {
  echo "$BUILD/$1-unknown-linux-gnu/dist/fogline"
}

build() {
  local arch=$1 linker=()
  [[ $arch == "$HOST" ]] || linker=("CARGO_TARGET_${arch^^}_UNKNOWN_LINUX_GNU_LINKER=$arch-linux-gnu-gcc")
  env "${linker[@]}" cargo build --locked --profile dist --target "$arch-unknown-linux-gnu"
}

# The licences of the libraries in the binary ask that their texts go with it.
third_party_licences() {
  local name version licence file
  cargo tree --locked --target "$1-unknown-linux-gnu" --edges normal,no-proc-macro --prefix none \
    --no-dedupe --format '{p} {l}' | grep -vF ' (/' | sort -u | while read -r name version licence; do
    printf '\n======== %s %s: %s\n' "$name" "$version" "$licence"
    for file in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}"/{LICEN[CS]E,COPYING,NOTICE}*; do
      [[ ! -f $file ]] || cat "$file"
    done
  done
  printf '\n======== The libraries of the dashboard\n'
  cat src/observe/dashboard/vendor/LICENSES.txt
}

# Fills the prefix $1 with what all architectures share. The other arguments run fogline.
stage_shared() {
  local prefix=$1 share=$1/share role
  shift
  install -D -t "$prefix/sbin" packaging/fogline-setup
  mkdir -p "$prefix/lib/systemd/system"
  for role in "${ROLES[@]}"; do
    sed "s/@ROLE@/$role/g" packaging/fogline-ROLE.service.in >"$prefix/lib/systemd/system/fogline-$role.service"
  done

  "$@" man "$share/man/man1"
  install -D -m 644 -t "$share/man/man8" packaging/fogline-setup.8
  gzip -9n "$share"/man/man?/*
  mkdir -p "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
  "$@" completions bash >"$share/bash-completion/completions/fogline"
  "$@" completions zsh >"$share/zsh/site-functions/_fogline"
  "$@" completions fish >"$share/fish/vendor_completions.d/fogline.fish"

  # In the checkout's own layout, so that links between them work.
  mkdir -p "$share/doc/fogline"
  cp -R --no-preserve=mode README.md CHANGELOG.md LICENSE-* docs configs examples "$share/doc/fogline"
  find "$share/doc/fogline" \( -name __pycache__ -o -name .gitignore \) -prune -exec rm -r {} +
}

stage_prefix() {
  local arch=$1 prefix=$2
  mkdir -p "$prefix"
  cp -R "$STAGE/shared/." "$prefix"
  install -D -t "$prefix/bin" "$(binary "$arch")"
  third_party_licences "$arch" | gzip -9n >"$prefix/share/doc/fogline/third-party.txt.gz"
}

pack_archive() {
  local arch=$1 name=fogline-$VERSION-$1-linux
  stage_prefix "$arch" "$STAGE/$name"
  tar -C "$STAGE" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
    -czf "$STAGE/out/$name.tar.gz" "$name"
}

# The newest version of glibc whose symbols the binary uses.
glibc_needed() {
  readelf --version-info "$1" | grep -oP 'Name: GLIBC_\K[0-9.]+' | sort -V | tail -n 1
}

pack_deb() {
  local arch=$1 root=$STAGE/deb-$1 role glibc
  local doc=$root/usr/share/doc/fogline
  stage_prefix "$arch" "$root/usr"
  mv "$root/usr/share/zsh/"{site-functions,vendor-completions}
  rm "$doc"/LICENSE-*
  cat packaging/deb/copyright LICENSE-MIT >"$doc/copyright"
  for role in "${ROLES[@]}"; do
    install -D -m 644 -t "$root/etc/fogline/$role" "packaging/etc/$role.toml"
  done

  glibc=$(glibc_needed "$root/usr/bin/fogline")
  local fill=(sed -e "s/@VERSION@/$VERSION/; s/@ARCHITECTURE@/${DEBIAN[$arch]}/; s/@GLIBC@/$glibc/"
    -e "s/@KIBIBYTES@/$(du -sk --apparent-size "$root" | cut -f 1)/"
    -e "s/@DATE@/$(date -uR -d "@$SOURCE_DATE_EPOCH")/")
  "${fill[@]}" packaging/deb/changelog.in | gzip -9n >"$doc/changelog.gz"
  install -D -t "$root/DEBIAN" packaging/deb/{postinst,prerm,postrm}
  "${fill[@]}" packaging/deb/control.in >"$root/DEBIAN/control"
  (cd "$root" && find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles)
  (cd "$root" && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)
  # Ubuntu's default is zstd, which an older Debian cannot unpack.
  dpkg-deb --root-owner-group -Zxz --build "$root" "$STAGE/out" >/dev/null
  echo "$arch: the binary has $(stat -c %s "$root/usr/bin/fogline") bytes, and needs glibc $glibc" >&2
}

(($#)) || set -- x86_64 aarch64
check_tools "$@"
fogline=("qemu-$1" -L "/usr/$1-linux-gnu" "$(binary "$1")")
for arch in "$@"; do
  build "$arch"
  [[ $arch != "$HOST" ]] || fogline=("$(binary "$arch")")
done

VERSION=$("${fogline[@]}" --version | cut -d ' ' -f 2)
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH
rm -rf "$STAGE"
mkdir -p "$STAGE/out"
stage_shared "$STAGE/shared" "${fogline[@]}"
for arch in "$@"; do
  pack_archive "$arch"
  pack_deb "$arch"
done
(cd "$STAGE/out" && sha256sum fogline* >SHA256SUMS)
rm -rf dist
mv "$STAGE/out" dist
ls -1 dist/*
