"""As a CI container has it: any user id, no capabilities, a read-only root and a small /dev/shm."""

import pytest

from process import Process

# A root of its own, with the system's programs and the build tree.
CONTAINER = """
set -e
build=$1 root=$2
shift 2
mount -t tmpfs root "$root"
cd "$root"
mkdir -p build usr etc proc tmp dev/shm
cp -P /bin /lib* .
mount -o bind,ro "$build" build
mount -o bind,ro /usr usr
mount -o bind,ro /etc etc
mount --rbind /proc proc
touch dev/null
mount --bind /dev/null dev/null
mount -t tmpfs -o size=64m,noexec,nosuid,nodev shm dev/shm
chmod 1777 tmp
mount -o remount,bind,ro .
exec chroot . setpriv --reuid=54321 --regid=54321 --clear-groups --bounding-set=-all \
  --no-new-privs env -i PATH=/build/app/run:/usr/bin prlimit --memlock=65536 "$@"
"""

JOB = """
set -e
test ! -w /tmp
id -u
grep CapEff /proc/self/status
ib_write_bw -F -n 100 >/dev/null &
until ss -Htln | grep -q 18515; do sleep 0.05; done
ib_write_bw -F -n 100 localhost >/dev/null
wait $!
/build/test/dropin/habits write
cd /sys/class/infiniband/uroce0/ports/1/hw_counters
cat rx_rc_write_last_packets duplicate_request
"""


@pytest.mark.parametrize("options", [[], ["--private"]])
def test_a_job_runs_with_nothing_but_loopback(build_dir, namespaces, tmp_path, options):
    container = [*namespaces().enter, "unshare", "--mount", "sh", "-c", CONTAINER, "sh"]
    with Process(*container, build_dir, tmp_path, "uroce-run", *options, "sh", "-c", JOB) as job:
        *identity, writes, duplicates = job.succeed().split()
        assert identity == ["54321", "CapEff:", "0" * 16]
        assert 0 <= int(writes) - 110 <= int(duplicates)
        assert job.stderr == ""
