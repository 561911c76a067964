# What .ci/run and .ci/slow share. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export RAGPROOF_WERROR=1
scratch=$(mktemp -d)
trap 'report_times; cat "$scratch/counts" 2>/dev/null || true; rm -rf "$scratch"' EXIT

# Steps are noted in a file, since some run in a subshell.
step() {
  printf '\n== %s (at %d s)\n' "$1" "$SECONDS"
  printf '%d\t%s\n' "$SECONDS" "$1" >>"$scratch/steps"
}

report_times() {
  [[ -f $scratch/steps ]] || return 0
  printf '\n== Seconds for each step\n'
  awk -F '\t' -v end="$SECONDS" '
    NR > 1 { printf "%6d  %s\n", $1 - start, name }
    { start = $1; name = $2 }
    END { printf "%6d  %s\n%6d  in all\n", end - start, name, end }' "$scratch/steps"
}

declare -A background

# `start NAME COMMAND...` runs a command in a subshell, so what it exports is lost.
start() {
  "${@:2}" >"$scratch/$1.log" 2>&1 &
  background[$1]=$!
}

# `finish NAME` waits for that command, prints its output, and fails if it did.
finish() {
  local status=0
  wait "${background[$1]}" || status=$?
  cat "$scratch/$1.log"
  return "$status"
}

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

# Installs the named servers of .ci/servers, and exports the variables that name them to the tests, which start their own.
need_databases() {
  local server exports
  for server in "$@"; do
    # Assigned first, since eval would hide a failure.
    exports=$(bash ".ci/servers/$server.sh")
    eval "$exports"
  done
}

# Installs nvcc from conda-forge, unless CUDACXX names one, and exports that.
need_nvcc() {
  local prefix=$PWD/.ci/cuda
  if [[ -z ${CUDACXX:-} ]]; then
    bash .ci/conda.sh "$prefix" 'set CUDACXX to the nvcc of CUDA 13' cuda-{nvcc-tools,nvcc-impl,cudart-dev,cudart-static}=13.0
  fi
  export CUDACXX=${CUDACXX:-$prefix/bin/nvcc}
}

# Builds $scratch/NAME/native_tests. The arguments after NAME go to CMake.
build_native_tests() {
  local folder=$scratch/$1
  shift
  cmake -S . -B "$folder" -G Ninja -DRAGPROOF_TESTS=ON --log-level=WARNING "$@"
  cmake --build "$folder" --parallel "$(nproc)"
}

# GCC 12's sanitizers cannot start under the wider address randomisation of newer kernels. Some containers refuse this.
unrandomized() {
  if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

export GTEST_BRIEF=1 UBSAN_OPTIONS=print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1
