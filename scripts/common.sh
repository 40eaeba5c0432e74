# shellcheck shell=bash
# What the scripts share. All of it prints to stderr, so that stdout holds only a script's result.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Debian's modules belong to Debian's interpreter, which need not be the first on PATH.
python=/usr/bin/python3
export root python PYTHONDONTWRITEBYTECODE=1

die() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# packages_in SECTION...: lists those sections of scripts/packages.
packages_in() {
  local section system
  system=$(sed -n 's/^ID=//p' "${OS_RELEASE:-/etc/os-release}")
  [[ " $* " != *" build "* ]] || set -- run-build "$@"
  for section; do
    awk -v wanted="[$section]" -v prefix="$system:" '
      /^\[/ { inside = $1 == wanted }
      inside && /^[a-z0-9]/ { print index($2, prefix) == 1 ? substr($2, length(prefix) + 1) : $1 }' \
      "$root/scripts/packages"
  done
}

apt_get() {
  local elevate=()
  ((EUID == 0)) || elevate=(sudo)
  "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o DPkg::Lock::Timeout=120 "$@" </dev/null >&2
}

# install_packages SECTION...: installs what is missing from those sections.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here: assuming that what scripts/packages lists is installed." >&2
    return
  fi
  local missing
  mapfile -t missing < <(packages_in "$@" | grep -vxFf <(
    dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'))
  ((${#missing[@]} > 0)) || return 0

  local mend="as root, run: apt-get install ${missing[*]}"
  ((EUID == 0)) || command -v sudo >/dev/null || die "packages are missing, and so is sudo; $mend"
  echo "Installing ${missing[*]}" >&2
  # One unreachable source fails the update, though the others may hold all that we need.
  apt_get update || true
  apt_get install -y --no-install-recommends "${missing[@]}" || die "installing failed; $mend"
  has_installed=true
}

# configure DIRECTORY [-DOPTION=VALUE]...: makes a build directory, or brings one up to date.
configure() {
  local directory=$1 output
  shift
  [[ ${CI:-} != true ]] || set -- "$@" -Dwerror=true
  if [[ -f $directory/build.ninja ]]; then
    # Meson remembers which libraries it did not find.
    [[ -z ${has_installed:-} ]] || meson configure "$directory" --clearcache >/dev/null
    set -- configure "$directory" "$@"
  else
    set -- setup "$directory" "$root" "$@"
  fi
  output=$(meson "$@" 2>&1 && ninja -C "$directory" build.ninja 2>&1) || die "$output"
}

# compile DIRECTORY [TARGET]...
compile() {
  meson compile --jobs "$(nproc)" -C "$@" >&2
}
