#!/usr/bin/env bash
# Installs PostgreSQL with pgvector from conda-forge, if it is missing, and prints where the tests find it.
# Usage: eval "$(.ci/servers/postgres.sh)". The tests start and stop their own clusters.
set -euo pipefail
prefix=$(cd "$(dirname "$0")" && pwd)/postgres
bin=${RAGPROOF_POSTGRES_BIN:-$prefix/bin}

if [[ $bin == "$prefix/bin" && ! -e $prefix/installed ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "$0: micromamba is missing. Install it, or set RAGPROOF_POSTGRES_BIN to the folder of an initdb that has pgvector." >&2
    exit 1
  fi
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge postgresql 'pgvector>=0.8' >&2
  touch "$prefix/installed"
fi
printf 'export RAGPROOF_POSTGRES_BIN=%q\n' "$bin"
