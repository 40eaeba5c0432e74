"""uroced: its command line, its users, its place under systemd, and what it costs when idle."""

import shutil
import signal
import socket
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from hosts import Host, converse
from process import TIMEOUT, Process, run

PINGPONG = ["ibv_rc_pingpong", "-g", 1, "-c", "-e", "-n", 50]
STRANGER = 54321


def play(server, client):
    outputs = converse(server, PINGPONG, client, [*PINGPONG, server.address], 18515)
    assert all("50 iters" in output for output in outputs)
    assert not any("invalid data" in output for output in outputs)


def test_a_daemon_that_owns_its_port_gives_the_device_its_address(shared_hosts):
    near, far = shared_hosts
    port = "--eal", "-m 64 --vdev=net_af_packet0,iface=eth0", "--ip", "192.0.2.77/24"
    with near.daemon(*port) as daemon, far.daemon():
        assert "::ffff:192.0.2.77" in near.run("ibv_devinfo", "-v")
        play(near, far)
        assert near.listed(daemon)["counters"]["forwarded_to_clients"] >= 50
        daemon.signal(signal.SIGTERM)
        daemon.succeed()


@pytest.mark.parametrize(
    "arguments, advice",
    [
        ([], "there is no port"),
        (["--iface", "eth7"], "eth7"),
        (["--iface", "eth0", "rping"], "start programs with uroce-run"),
        (["--iface", "eth0", "--user", "no\x1bbody"], "there is no user 'no?body'"),
        (["--eal", "--vdev=net_null0"], "give --ip ADDR/LEN"),
    ],
)
def test_a_bad_command_line_gets_its_cause(host, build_dir, arguments, advice):
    with Process(*host.namespace.enter, build_dir / "app/uroced/uroced", *arguments) as daemon:
        assert advice in daemon.fail()


@pytest.fixture
def public(build_dir):
    """A folder that every user may use, with uroce-run laid out as in the build tree."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        libraries = "app/run/liburoce-direct.so", "lib/dropin/liburoce-verbs.so"
        for part in "app/run/uroce-run", *libraries:
            (folder / part).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(build_dir / part, folder / part)
        run("chmod", "-R", "a+rX", folder)
        folder.chmod(0o1777)
        yield folder


def as_user(user):
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]


def host_of_user(user, public, host):
    theirs = Host(host.build, host.namespace, public, host.address)
    theirs.launcher = [*as_user(user), public / "app/run/uroce-run", "--runtime-dir", public]
    return theirs


def test_the_device_is_its_users_alone(shared_hosts, public):
    near, far = shared_hosts
    owner, other = (host_of_user(user, public, near) for user in (STRANGER, STRANGER + 1))
    with owner.daemon("--user", STRANGER, "--iface", "eth0") as daemon, far.daemon():
        status = Path(f"/proc/{daemon.pid}/status").read_text().split("\n")
        assert "Uid:" + f"\t{STRANGER}" * 4 in status
        assert "CapPrm:\t" + "0" * 16 in status
        play(far, owner)
        assert owner.listed(daemon)["counters"]["forwarded_from_clients"] >= 50

        with other.start("ls", public / f"uroce-{STRANGER}") as look:
            assert "Permission denied" in look.fail()
        assert other.listed(daemon) == {}
        assert other.counters()["tx_packets"] == 0


def test_a_folder_that_another_user_made_first_is_passed_over(host, public):
    taken = public / f"uroce-{STRANGER + 1}"
    run(*as_user(STRANGER), "mkdir", "-m", "777", taken)
    theirs = host_of_user(STRANGER + 1, public, host)
    with theirs.start("rping", "-s", "-C", 1) as server:
        theirs.await_cm_listener(server)
        assert not list(taken.iterdir())
        taken.rmdir()
        theirs.run("rping", "-c", "-C", 1, "-a", host.address)
        server.succeed()


def test_the_systemd_unit_starts_a_daemon_that_says_when_it_is_ready(host, build_dir, public):
    daemon = build_dir / "app/uroced/uroced"
    lines = (build_dir / "app/uroced/uroced@.service").read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if line[:1].isupper())
    installed, arguments = unit["ExecStart"].split(maxsplit=1)
    copy = public / f"uroced@{STRANGER}.service"
    copy.write_text("\n".join(lines).replace(installed, str(daemon)) + "\n")
    with Process("systemd-analyze", "verify", copy) as check:
        assert "uroced" not in check.succeed() + check.stderr

    assert unit["Type"] == "notify"
    port = f"--runtime-dir {public} --iface eth0"
    words = arguments.replace("%i", str(STRANGER)).replace("$PORT", port).split()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(public / "notify"))
        (public / "notify").chmod(0o777)
        manager.settimeout(TIMEOUT)
        environment = "env", f"NOTIFY_SOCKET={public}/notify"
        with Process(*host.namespace.enter, *environment, daemon, *words):
            assert manager.recv(100) == b"READY=1"


def seconds_on_a_cpu(process):
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def test_idle_programs_and_daemons_use_under_2_percent_of_a_core(shared_hosts, iface_hosts):
    near, direct = shared_hosts[0], iface_hosts[1]
    with ExitStack() as running:
        idlers = [running.enter_context(near.daemon())]
        play(near, direct)
        for host in near, direct:
            idlers.append(running.enter_context(host.start("rping", "-s")))
            host.await_cm_listener(idlers[-1])
        start, before = time.monotonic(), [seconds_on_a_cpu(idler) for idler in idlers]
        time.sleep(2)
        used = [seconds_on_a_cpu(idler) - earlier for idler, earlier in zip(idlers, before)]
        shares = [seconds / (time.monotonic() - start) for seconds in used]
        print("daemon, shared, direct:", shares)
        assert all(idler.running for idler in idlers)
        assert max(shares) < 0.02
