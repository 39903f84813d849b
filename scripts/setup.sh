# shellcheck shell=bash
# Installs what is missing and builds. Sourced by ./kgen and the scripts beside this file.
# System packages come from apt; everything else goes under .deps/. Messages go to stderr.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$root/${KGEN_BUILD:-build}
deps=$root/.deps
requirements=$root/scripts/requirements
jobs=${KGEN_JOBS:-$(nproc)}
wheel_prefix=nvidia/cu13 # where NVIDIA's wheels keep bin, include and lib

say() { printf 'kgen: %s\n' "$*" >&2; }

# Exits with the status that means "something is missing from the machine".
missing() {
  say "$@"
  exit 3
}

# locked COMMAND...: runs it while no other process sets up this checkout. It runs in a subshell, so
# that nothing started later inherits the lock.
locked() {
  mkdir -p "$build" || missing "cannot write to $root; copy the checkout to a folder of yours"
  (
    if ! flock --nonblock 9; then
      say "waiting for another build of this checkout"
      flock 9
    fi
    "$@"
  ) 9>"$build/.lock"
}

is_present() {
  case $1 in
    /*) compgen -G "$1" >/dev/null ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

# need_system_packages GROUP...: those groups of requirements/apt.txt.
need_system_packages() {
  local group package provides packages=() as_root=()
  while read -r group package provides; do
    if [[ -n $group && " $* " == *" $group "* ]] && ! is_present "$provides"; then
      packages+=("$package")
    fi
  done <"$requirements/apt.txt"
  ((${#packages[@]})) || return 0

  if ! is_present apt-get; then
    say "this system has no apt-get; if a step fails, install its equivalents of: ${packages[*]}"
    return 0
  fi
  if (($(id -u) != 0)); then
    sudo --non-interactive true 2>/dev/null ||
      missing "some packages are missing. Run this, then try again:
  sudo apt-get update && sudo apt-get install --no-install-recommends ${packages[*]}"
    as_root=(sudo)
  fi
  say "installing ${packages[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update >&2 || say "apt-get update failed; trying the package lists at hand"
  "${apt[@]}" install --no-install-recommends "${packages[@]}" </dev/null >&2 ||
    missing "apt-get could not install ${packages[*]}"
}

# The group `python`, unless a Python from elsewhere already serves.
python_group() { python3 -c 'import ensurepip, pip' 2>/dev/null || echo python; }

is_provided() { cmp --silent "$requirements/$1.txt" "$deps/$1/requirements.txt"; }

# provide NAME INSTALLER: has `INSTALLER FOLDER LIST` fill .deps/NAME from requirements/NAME.txt,
# unless it has finished doing so from the same list.
provide() {
  local folder=$deps/$1 list=$requirements/$1.txt
  if is_provided "$1"; then return 0; fi
  say "installing scripts/requirements/$1.txt into .deps/$1"
  rm -rf "$folder"
  mkdir -p "$deps"
  need_system_packages "$(python_group)"
  "$2" "$folder" "$list" >&2 || missing "could not install the packages of $list; see above"
  cp "$list" "$folder/requirements.txt"
}

pip_install=(-m pip install --quiet --disable-pip-version-check --no-warn-script-location)

unpack_wheels() {
  PIP_ROOT_USER_ACTION=ignore python3 "${pip_install[@]}" --no-deps --target "$1" --requirement "$2"
}

create_venv() {
  python3 -m venv "$1" && "$1/bin/python" "${pip_install[@]}" --requirement "$2"
}

# PyPI's PyTorch brings gigabytes of CUDA libraries, which conda-forge's CPU build does without.
create_torch_env() {
  local packages others
  mapfile -t packages < <(sed -e '/#/d' -e 's/^torch=/pytorch-cpu=/' "$2")
  mapfile -t others < <(sed -n 's/ *# only on PyPI$//p' "$2")
  if is_present micromamba; then
    micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge \
      python=3.11 "${packages[@],,}" &&
      PIP_ROOT_USER_ACTION=ignore "$1/bin/python" "${pip_install[@]}" "${others[@]}" && return 0
    rm -rf "$1"
  fi
  create_venv "$1" "$2"
}

toolkit=${CUDA_HOME:-/usr/local/cuda}
wheels=$deps/cuda/$wheel_prefix
cuda_root=$wheels # of the headers
if [[ -f $toolkit/include/nvrtc.h && -f $toolkit/include/cuda.h ]] &&
  is_present "$toolkit/lib*/libnvrtc.so.13"; then
  cuda_root=$toolkit
fi

# Sets nvrtc_root. Before 13.3 NVRTC has bugs that give wrong code, so a toolkit's serves only where
# no newer one can be installed. That is tried once for each build folder.
provide_nvrtc() {
  nvrtc_root=$wheels
  if is_provided cuda; then return 0; fi
  if [[ $cuda_root != "$toolkit" ]]; then
    provide cuda unpack_wheels
  elif [[ -f $build/.toolkit-nvrtc ]] || ! is_present "$toolkit/lib*/libnvrtc-builtins.so.13.[012]"; then
    nvrtc_root=$toolkit
  elif ! (provide cuda unpack_wheels); then
    say "going on with the toolkit's NVRTC; \`kgen doctor\` says what that risks"
    touch "$build/.toolkit-nvrtc"
    nvrtc_root=$toolkit
  fi
}

# build_targets TARGET...: silent when they are up to date. $KGEN_CMAKE_FLAGS is passed to CMake.
build_targets() {
  local nvrtc_root
  if [[ $cuda_root == "$toolkit" ]] || is_provided cuda; then
    need_system_packages build
  else
    need_system_packages build "$(python_group)"
  fi
  provide_nvrtc

  local flags
  read -r -a flags <<<"${KGEN_CMAKE_FLAGS:-}"
  flags+=(-S "$root" -B "$build" -G Ninja "-DKGEN_CUDA_ROOT=$cuda_root" "-DKGEN_NVRTC_ROOT=$nvrtc_root"
    "-DKGEN_OLDEST_NVRTC=$deps/oldest-nvrtc/$wheel_prefix"
    "-DKGEN_NVDISASM=$deps/nvdisasm/$wheel_prefix/bin/nvdisasm")
  if [[ ! -f $build/.configured || $(<"$build/.configured") != "${flags[*]}" ]]; then
    say "configuring the build, with NVRTC from $nvrtc_root"
    rm -f "$build/.configured"
    # CMake refuses the cache of a checkout that has moved.
    grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$build/CMakeCache.txt" ||
      rm -f "$build/CMakeCache.txt"
    cmake --log-level=WARNING --no-warn-unused-cli "${flags[@]}" >&2 || missing "CMake could not configure the build"
    echo "${flags[*]}" >"$build/.configured"
  fi

  if ! ninja -C "$build" -j "$jobs" "$@" |
    sed --unbuffered -E '/Entering directory|Re-checking globbed|no work to do/d' >&2; then
    say "the build failed; see above"
    exit 70
  fi
}
