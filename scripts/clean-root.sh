# shellcheck shell=bash
# Clean Debian roots. They are removed when the script ends, unless KEEP_ROOTS names a directory to
# keep them in.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

((EUID == 0)) || die "making a Debian root needs root"
install_packages clean-root
if [[ -n ${KEEP_ROOTS:-} ]]; then
  work=$(realpath -m "$KEEP_ROOTS")
  mkdir -p "$work"
else
  work=$(mktemp -d -p "${TMPDIR:-/var/tmp}" uroce-root.XXXXXX)
  trap 'rm -rf --one-file-system "$work"' EXIT
fi
cd "$work" || exit

# shellcheck source=/dev/null
host_suite=$(source /etc/os-release && echo "$VERSION_CODENAME")
export host_suite

# bootstrap ROOT SUITE [MIRROR]: ROOT exists only once it is complete.
bootstrap() {
  local new=$1.new
  rm -rf --one-file-system "$new"
  debootstrap --variant=minbase "$2" "$new" "${@:3}" >"$1.log" 2>&1 ||
    die "debootstrap failed: $(tail "$1.log")"
  echo '127.0.0.1 localhost' >"$new/etc/hosts"
  echo 'APT::Get::Assume-Yes "1"; APT::Install-Recommends "0"; quiet "2";' >"$new/etc/apt/apt.conf"
  echo force-unsafe-io >"$new/etc/dpkg/dpkg.cfg.d/unsynced"
  # No service may start.
  install <(printf '#!/bin/sh\nexit 101\n') "$new/usr/sbin/policy-rc.d"
  mv "$new" "$1"
}

# make_clean_root ROOT SUITE [MIRROR]: with the last commit in /srv/uroce.git. A kept root is reused.
make_clean_root() {
  [[ -d $1 ]] || bootstrap "$@"
  rm -rf "$1/srv/uroce.git"
  git clone --quiet --bare --single-branch --no-hardlinks "$root" "$1/srv/uroce.git"
}

# inside ROOT SCRIPT: runs SCRIPT as root. Its mounts and processes end with it. It uses pivot_root,
# because the kernel refuses user namespaces under a mere chroot.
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
