# shellcheck shell=bash
# Clean Debian roots, under a folder that goes when the script ends.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

((EUID == 0)) || die "making a Debian root needs root"
install_packages clean-root
work=$(mktemp -d -p "${TMPDIR:-/var/tmp}" uroce-root.XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT
cd "$work" || exit

# make_clean_root ROOT [SUITE [MIRROR]]: with the last commit in /srv/uroce.git.
make_clean_root() {
  # shellcheck source=/dev/null
  local suite=${2:-$(source /etc/os-release && echo "$VERSION_CODENAME")}
  debootstrap --variant=minbase "$suite" "$1" "${@:3:1}" >log 2>&1 ||
    die "debootstrap failed: $(tail log)"
  echo '127.0.0.1 localhost' >"$1/etc/hosts"
  echo 'APT::Get::Assume-Yes "1"; APT::Install-Recommends "0"; quiet "2";' >"$1/etc/apt/apt.conf"
  echo force-unsafe-io >"$1/etc/dpkg/dpkg.cfg.d/unsynced"
  # No service may start.
  install <(printf '#!/bin/sh\nexit 101\n') "$1/usr/sbin/policy-rc.d"
  git clone --quiet --bare --no-hardlinks "$root" "$1/srv/uroce.git"
}

# inside ROOT SCRIPT: its mounts and processes end with it. Under a mere chroot the kernel would
# refuse user namespaces.
inside() {
  echo "== $1" >&2
  # shellcheck disable=SC2016
  unshare --mount --pid --fork --kill-child bash -euc '
    mount --bind "$1" "$1"; cd "$1"
    mount -t proc proc proc; mount -t sysfs -o ro sys sys
    mount --rbind /dev dev; mount -t tmpfs shm dev/shm
    pivot_root . mnt; umount --lazy /mnt; cd /root
    exec env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 \
      DEBIAN_FRONTEND=noninteractive bash -euxc "$2"' inside "$work/$1" "$2"
}
