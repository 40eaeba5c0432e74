"""As a CI container has it: any user id, no capabilities, a read-only root and a small /dev/shm."""

import pytest

from process import Process

# The build tree may be closed to other users, so it appears at /mnt. Each mount is made read-only
# in this mount namespace alone.
CONTAINER = """
set -e
mount --bind "$1" /mnt
for point in $(findmnt --list --noheadings --output TARGET); do
  mount -o remount,bind,ro "$point"
done
mount -t tmpfs -o size=64m,noexec,nosuid,nodev shm /dev/shm
shift
cd /
exec setpriv --reuid=54321 --regid=54321 --clear-groups --bounding-set=-all --no-new-privs \
  env -i PATH=/mnt/app/run:/usr/bin:/bin prlimit --memlock=65536 "$@"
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
/mnt/test/dropin/habits write
cat /sys/class/infiniband/uroce0/ports/1/hw_counters/rx_rc_write_last_packets
"""


@pytest.mark.parametrize("options", [[], ["--private"]])
def test_a_job_runs_with_nothing_but_loopback(build_dir, namespaces, options):
    container = [*namespaces().enter, "unshare", "--mount", "sh", "-c", CONTAINER, "sh", build_dir]
    with Process(*container, "uroce-run", *options, "sh", "-c", JOB) as job:
        assert job.succeed().split() == ["54321", "CapEff:", "0" * 16, "110"]
        assert job.stderr == ""
