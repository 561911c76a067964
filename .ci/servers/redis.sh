#!/usr/bin/env bash
# Installs Redis on Debian unless it or Valkey is there, and prints the `export` line that names it to the tests.
# They start servers of their own: eval "$(.ci/servers/redis.sh)"
set -euo pipefail

server=$(command -v redis-server || command -v valkey-server || true)
if [[ -z $server ]]; then
  {
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends redis-server
  } >&2
  server=$(command -v redis-server)
fi
"$server" --version >&2
printf 'export RAGPROOF_TEST_REDIS=%q\n' "$server"
