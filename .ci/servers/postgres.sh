#!/usr/bin/env bash
# Installs PostgreSQL with pgvector from conda-forge, if it is missing, and prints where the tests find it.
# Usage: eval "$(.ci/servers/postgres.sh)". The tests start and stop their own clusters.
set -euo pipefail
prefix=$(cd "$(dirname "$0")" && pwd)/postgres
bin=${RAGPROOF_POSTGRES_BIN:-$prefix/bin}

if [[ $bin == "$prefix/bin" ]]; then
  bash "$(dirname "$0")/../conda.sh" "$prefix" 'set RAGPROOF_POSTGRES_BIN to the folder of an initdb that has pgvector' \
    postgresql 'pgvector>=0.8'
fi
printf 'export RAGPROOF_POSTGRES_BIN=%q\n' "$bin"
