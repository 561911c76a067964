# What .ci/run and .ci/slow share. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export RAGPROOF_WERROR=1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# Installs those of the named Debian packages that are missing.
need_packages() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Builds $scratch/NAME/native_tests. The arguments after NAME go to CMake.
build_native_tests() {
  local folder=$scratch/$1
  shift
  cmake -S . -B "$folder" -G Ninja -DRAGPROOF_TESTS=ON --log-level=WARNING "$@"
  cmake --build "$folder" --parallel "$(nproc)"
}

export GTEST_BRIEF=1
