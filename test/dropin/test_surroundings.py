"""Jobs under limits, and jobs whose user, folder or addresses are not the usual ones."""

import shutil
import signal

from hosts import Host
from process import TIMEOUT


def test_512_processes_connect_to_one_within_the_usual_limit(host, programs):
    host.run("prlimit", "--nofile=1024", programs / "cm-crowd", 512, timeout=4 * TIMEOUT)


def test_a_server_that_changes_its_user_reaches_new_peers_and_so_does_its_child(host, programs):
    host.run(programs / "cm-crowd", 2, 54321)


def test_under_any_limit_on_descriptors_a_client_connects_or_says_why_not(host):
    outcomes = set()
    with host.start("rping", "-s", "-P") as server:
        host.await_cm_listener(server)
        for limit in range(12, 40):
            command = ["rping", "-c", "-C", 1, "-a", host.address]
            with host.start("prlimit", f"--nofile={limit}", *command) as client:
                outcomes.add(client.wait() == 0)
                assert client.wait() == 0 or client.stderr != "", str(client)
    assert outcomes == {False, True}


def test_a_job_goes_on_when_the_runtime_directory_is_emptied(host):
    with host.start("rping", "-s", "-P") as server:
        host.await_cm_listener(server)
        server.signal(signal.SIGSTOP)
        shutil.rmtree(host.runtime_dir)
        server.signal(signal.SIGCONT)
        host.run("rping", "-c", "-C", 10, "-V", "-a", host.address)
        host.await_cm_listener(server)


def test_an_address_on_the_loopback_interface_is_a_gid(build_dir, namespaces, tmp_path):
    host = Host(build_dir, namespaces(), tmp_path, "192.0.2.1")
    host.namespace.ip("address add 192.0.2.1/24 dev lo")
    assert "::ffff:192.0.2.1" in host.run("ibv_devinfo", "-v")
    with host.start("rping", "-s", "-C", 1, "-a", host.address) as server:
        host.await_cm_listener(server)
        host.run("rping", "-c", "-C", 1, "-a", host.address)
        server.succeed()
