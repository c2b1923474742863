#!/usr/bin/env bash
# Installs whichever of the tests' servers and tools are missing. With arguments, only those Debian packages.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${TRACEGRADE_TEST_TOOLS:-$HOME/.cache/tracegrade}
PATH=$PATH:/usr/sbin

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

apt_install() {
  if ! command -v apt-get >/dev/null; then
    echo "Install these with your package manager; the tests that need them are skipped until then: $*" >&2
    return
  fi
  # Debian starts a server as it installs it, and again at every boot. The tests start their own.
  if [ ! -e /usr/sbin/policy-rc.d ]; then
    trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin /usr/sbin/policy-rc.d
  fi
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
  for package in "$@"; do
    if [ -e "/etc/init.d/$package" ]; then as_root update-rc.d "$package" disable; fi
  done
}

if [ $# -gt 0 ]; then
  apt_install "$@"
  exit
fi

missing=()
for pair in java:default-jre-headless mvn:maven promtool:prometheus amtool:prometheus-alertmanager \
  pgbouncer:pgbouncer chromium:chromium openssl:openssl git:git go:golang-go; do
  command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || command -v postgres >/dev/null || missing+=(postgresql)
if [ ${#missing[@]} -gt 0 ]; then apt_install "${missing[@]}"; fi

if command -v mvn >/dev/null && ! cmp -s "$here/kafka.pom.xml" "$cache/kafka/pom.xml"; then
  rm -rf "$cache/kafka"
  mvn --quiet --batch-mode --file "$here/kafka.pom.xml" dependency:copy-dependencies -DoutputDirectory="$cache/kafka"
  cp "$here/kafka.pom.xml" "$cache/kafka/pom.xml"
fi

if [ ! -e "$cache/conda/complete" ] || [ ! -e "$cache/conda/bin/actionlint" ]; then
  if command -v micromamba >/dev/null; then
    rm -rf "$cache/conda"
    micromamba create --quiet --yes --prefix "$cache/conda" --channel conda-forge \
      kubernetes-helm kubernetes-server kubernetes-client etcd docker-compose actionlint
    touch "$cache/conda/complete"
  else
    echo "micromamba is not installed, so neither are helm, kubectl, kube-apiserver, etcd, docker-compose and actionlint." >&2
    echo "Install it, or put those on PATH. Until then their tests are skipped, or fail if CI is set." >&2
  fi
fi
