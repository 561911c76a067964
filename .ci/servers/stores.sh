#!/usr/bin/env bash
# Installs Chroma's server and Qdrant's Python client, if they are missing, and prints where the tests find them.
# Usage: eval "$(.ci/servers/stores.sh)". The tests start and stop their own servers.
set -euo pipefail
prefix=$(cd "$(dirname "$0")" && pwd)/stores
python=${RAGPROOF_STORES_PYTHON:-$prefix/bin/python}
pinned=$(grep -E '^(chromadb|qdrant-client)==' "$(dirname "$0")/../../scripts/stores/requirements.txt")

if [[ $python == "$prefix/bin/python" && $(cat "$prefix/installed" 2>/dev/null) != "$pinned" ]]; then
  python3 -m venv --clear "$prefix"
  install=("$python" -m pip install --quiet --disable-pip-version-check --no-compile)
  # The server in Chroma's npm package needs glibc 2.39. That in its wheel is native code too, and needs no other package.
  "${install[@]}" --no-deps "$(grep chromadb <<<"$pinned")" >&2
  "${install[@]}" --no-warn-conflicts "$(grep qdrant <<<"$pinned")" >&2
  echo "$pinned" >"$prefix/installed"
fi
printf 'export RAGPROOF_STORES_PYTHON=%q\n' "$python"
