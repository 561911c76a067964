#!/usr/bin/env bash
# Installs packages from conda-forge into PREFIX, unless that was done. WAY_OUT is for a machine with no micromamba.
# Usage: conda.sh PREFIX WAY_OUT PACKAGE...
set -euo pipefail
prefix=$1 way_out=$2
shift 2

[[ ! -e $prefix/installed ]] || exit 0
if ! command -v micromamba >/dev/null; then
  echo "micromamba is missing. Install it, or $way_out." >&2
  exit 1
fi
rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$@" >&2
touch "$prefix/installed"
