"""uroce-run itself: what it leaves to the program, what it refuses, and where it works from."""

import signal

import pytest

from hosts import SYS, Host
from installation import install
from process import run

VDEV = "--vdev=net_null0"


@pytest.mark.parametrize("script, status", [("exit 42", 42), ("kill -TERM $$", -signal.SIGTERM)])
def test_the_exit_status_is_the_programs(host, script, status):
    with host.start("sh", "-c", script) as program:
        assert program.wait() == status


def test_the_process_and_its_arguments_are_the_programs(host):
    words = ["--private", "--", "", "two words", "--help"]
    with host.start("--", "sh", "-c", 'printf "%s\n" $$ "$@"', "sh", *words) as program:
        assert program.succeed().splitlines() == [str(program.pid), *words]


def test_the_users_own_preload_and_options_are_kept(host):
    settings = ["LD_PRELOAD=libm.so.6", "LD_LIBRARY_PATH=/opt", "ASAN_OPTIONS=help=0"]
    names = [setting.split("=")[0] for setting in settings]
    preload, path, asan = run("env", *settings, *host.launcher, "printenv", *names).splitlines()
    assert preload.startswith("libm.so.6:")
    assert path == "/opt"
    assert asan.endswith(":help=0")


def test_a_launcher_inside_another_keeps_its_device(host):
    show = "printenv LD_PRELOAD; cat /sys/class/infiniband/uroce0/ports/1/counters/port_rcv_packets"
    write = host.launcher[0].parents[2] / "test/dropin/habits"
    script = f'"$1" write && {show} && "$0" sh -c "{show}"'
    lines = host.run("--private", "sh", "-c", script, host.launcher[0], write).splitlines()
    assert lines[:2] == lines[2:]
    assert int(lines[1]) > 0


def test_a_private_job_has_a_device_of_its_own(host, programs):
    host.run("--private", programs / "habits", "write")
    assert host.counters()["tx_packets"] == 0


def test_a_private_job_takes_its_folder_with_it(host, programs):
    host.run("--private", programs / "habits", "write")
    assert not list(host.runtime_dir.glob("*/private-*"))
    # Its counters last from one of its processes to the next.
    script = f'"$0" write; cat {SYS}/ports/1/hw_counters/tx_packets; true'
    assert int(host.run("--private", "bash", "-c", script, programs / "habits").split()[-1]) > 0
    assert not list(host.runtime_dir.glob("*/private-*"))


@pytest.mark.parametrize(
    "arguments, status, advice",
    [
        ([], 125, "name a program"),
        (["--privat", "true"], 125, "'--privat' is not an option"),
        (["--iface"], 125, "--iface needs a value"),
        (["--iface", "eth0", "--ip", "192.0.2.1/24", "true"], 125, "--ip does not go with --iface"),
        (["--iface", "eth0", "--private", "true"], 125, "--private does not go with a PORT"),
        (["--ip", "192.0.2.1/24", "true"], 125, "there is no port"),
        (["--eal", VDEV, "true"], 125, "give --ip ADDR/LEN"),
        (["--eal", f"{VDEV} --help", "--ip", "192.0.2.1/24", "true"], 125, "would print its help"),
        (["--eal", '"open', "true"], 125, "quotation mark"),
        (["--loss", "2", "true"], 125, "--loss: "),
        (["--delay", "5 years", "true"], 125, "--delay: "),
        (["--delay", "200", "true"], 125, "needs a unit"),
        (["--limit", "max_qp", "true"], 125, "is not of the form NAME=N"),
        (["--limit", "qps=1", "true"], 125, "'qps' is not a limit: the limits are max_qp, "),
        (["--limit", "max_sge=5g", "true"], 125, "max_sge can be 32 at most"),
        (["--capture", "/no/such/folder/x", "true"], 125, "cannot create"),
        (["--capture", "/dev/full", "true"], 125, "No space left"),
        (["--link", "down", "true"], 125, "take no program"),
        (["--link", "down", "--pid", "4194303"], 125, "have a uroce device open"),
        (["--fail-qp", "77"], 125, "there is no QP 77"),
        (["no-such\x1bprogram"], 127, "cannot run 'no-such"),
        (["/dev/null"], 126, "Permission denied"),
    ],
)
def test_a_bad_command_line_gets_its_cause(host, arguments, status, advice):
    with host.start(*arguments) as launcher:
        assert launcher.wait() == status
        assert advice in launcher.stderr
        assert "\x1b" not in launcher.stderr
        assert launcher.stdout == ""


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--iface", "eth7"], "eth7"),
        (["--eal", f"{VDEV} --bogus", "--ip", "192.0.2.1/24"], "check what --eal gives it"),
        (["--eal", VDEV, "--ip", "192.0.2.300/24"], "192.0.2.300"),
    ],
)
def test_a_port_that_will_not_open_is_explained_off_standard_output(host, options, cause):
    with host.start(*options, "ibv_devinfo") as program:
        explanation = program.fail().partition("uroce: cannot open uroce0: ")[2]
        assert cause in explanation
        assert program.stdout == ""


def test_it_works_installed_and_moved(build_dir, network, tmp_path):
    install(build_dir, tmp_path / "root", "--tags", "uroce-run")
    (launcher,) = (tmp_path / "root").rglob("uroce-run")
    for options in [], ["--iface", "eth0"]:
        host = Host(build_dir, network[0], tmp_path / "run", "192.0.2.1", *options)
        host.launcher[0] = launcher
        with host.start("ibv_asyncwatch") as program:
            program.wait_for("uroce0: async event FD")
            with open(f"/proc/{program.pid}/maps") as maps:
                assert str(build_dir) not in maps.read()


@pytest.mark.parametrize("program", ["links-other-verbs", "opens-other-verbs"])
def test_each_process_keeps_its_own_libibverbs_and_gets_the_device(host, programs, program):
    other = programs / "programs/other_verbs" / program
    assert run(other) == "other 0\n"
    output = host.run("sh", "-c", 'env "$0" && ibv_devices', other)
    assert output.startswith("other 1\n")
    assert "uroce0" in output


def test_the_printed_environment_gives_the_device_and_the_options(host):
    variables = host.run("--print-env", "--limit", "max_qp=5").splitlines()
    description = host.namespace.run("env", *variables, "ibv_devinfo", "-v")
    assert "max_qp: 5 " in " ".join(description.split())
    with host.start("--print-env", "--capture", host.runtime_dir / "x\nPATH=y") as launcher:
        assert "line break" in launcher.fail()
        assert launcher.stdout == ""
