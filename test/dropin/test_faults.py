"""Faults on demand, captures and the exit report, for unmodified programs."""

import re
import signal
from collections import Counter

import pytest

from hosts import SYS, converse
from process import Process, run, wait_until

PINGPONG = ["ibv_rc_pingpong", "-g", 1, "-c", "-n", 100, "-s", 3000]


@pytest.fixture(params=["shared", "daemon", "direct"])
def ends(request):
    """A server's host and a client's."""
    if request.param == "shared":
        return [request.getfixturevalue("host")] * 2
    return request.getfixturevalue("daemon_hosts" if request.param == "daemon" else "iface_hosts")


def ping_pong(ends, server_options, client_options, program=PINGPONG):
    client = [*client_options, *program, ends[0].address]
    return converse(ends[0], [*server_options, *program], ends[1], client, 18515)[1]


def captured(path, *fields):
    options = [word for field in fields for word in ("-e", field)]
    lines = run("tshark", "-n", "-r", path, "-T", "fields", *options).splitlines()
    return [tuple(line.split("\t")) for line in lines]


def test_a_program_survives_faults_in_every_mode(ends):
    faults = ["--loss", "3%", "--duplicate", "0.05", "--reorder", "5%"]
    # Its ends part over TCP, so neither leaves while the other still needs an ACK resent.
    ping_pong(ends, faults, faults, ["ib_write_bw", "-F", "-n", 300, "-s", 8192])
    counters = ends[1].counters()
    for name in "impair_lost", "impair_duplicated", "impair_reordered", "retransmitted_packets":
        assert counters[name] > 0, name


def test_data_arrives_whole_through_faults(host, programs):
    host.run("--loss", "5%", "--reorder", "10%", "--delay", "100us", programs / "habits", "write")
    assert host.counters()["impair_lost"] > 0


def test_the_seed_picks_the_frames(host, programs, tmp_path):
    def first_fates(seed):
        file = tmp_path / "job.pcap"
        options = ["--duplicate", "0.3", "--seed", seed, "--capture", file]
        host.run(*options, programs / "habits", "write")
        # The start of the first WRITE leaves before any answer can come.
        frames = captured(file, "infiniband.bth.psn")[:14]
        return [one == other for one, other in zip(frames, frames[1:])]

    assert first_fates(7) == first_fates(7) != first_fates(8)


def test_a_delay_lengthens_each_round_trip(ends):
    report = ping_pong(ends, ["--delay", "1500us"], ["--delay", "2ms"])
    assert float(re.search(r"([\d.]+) usec/iter", report)[1]) >= 3400


def test_a_capture_has_both_directions_in_every_mode(ends, tmp_path):
    ping_pong(ends, [], ["--capture", tmp_path / "client.pcap"])
    frames = set(captured(tmp_path / "client.pcap", "infiniband.bth.opcode",
                          "infiniband.bth.destqp", "infiniband.bth.psn"))
    first_of_a_send = Counter(qp for opcode, qp, _ in frames if opcode == "0")
    assert list(first_of_a_send.values()) == [100, 100]


def test_a_capture_has_each_frame_of_a_job_once(host, tmp_path):
    job = '"$@" & until "$@" localhost 2>/dev/null; do sleep 0.05; done; wait'
    host.run("--capture", tmp_path / "job.pcap", "bash", "-c", job, "sh", *PINGPONG)
    frames = captured(tmp_path / "job.pcap", "infiniband.bth.opcode", "_ws.malformed")
    assert len(frames) == host.counters()["tx_packets"] > 600
    assert all(opcode for opcode, _ in frames)
    assert not any(malformed for _, malformed in frames)
    assert not list(host.runtime_dir.glob("*/job-*"))


def test_a_capture_that_runs_out_of_room_says_so_and_the_program_goes_on(host, programs, tmp_path):
    script = 'trap "" XFSZ; truncate -s 1G "$1"; prlimit --fsize=1073741824 "$0" write'
    file = tmp_path / "job.pcap"
    with host.start("--capture", file, "sh", "-c", script, programs / "habits", file) as job:
        job.succeed()
        assert job.stderr == (
            "uroce: stopped capturing, because the file cannot be written: File too large\n")


def test_lowered_limits_are_reported_and_enforced(host, programs):
    limits = ["--limit", "max_qp=1,MAX_CQE=4k", "--limit", "max_mr_size=1m"]
    description = " ".join(host.run(*limits, "ibv_devinfo", "-v").split())
    for fact in "max_qp: 1 ", "max_cqe: 4096 ", "max_mr_size: 0x100000 ":
        assert fact in description
    with host.start(*limits, "--verbose", programs / "habits", "write") as program:
        assert "the device is at its max_qp of 1" in program.fail()


@pytest.mark.parametrize("mode", ["shared", "private", "direct"])
def test_the_link_goes_down_and_up_with_its_events(host, programs, mode):
    options = {"shared": [], "private": ["--private"], "direct": ["--iface", "eth0"]}[mode]
    with host.start(*options, "sh", "-c", '"$0" waits; true', programs / "careless") as job:
        job.wait_for("qpn")
        program = int(run("pgrep", "-P", job.pid))
        try:
            host.run("--link", "down", "--pid", job.pid)
            job.wait_for("event: port error\nwrite: transport retry counter exceeded\n")
            host.run("--link", "UP", "--pid", job.pid)
            job.wait_for("event: port active")
        finally:
            run("kill", program)


def test_a_link_stays_down_for_programs_that_start_later(host, programs):
    host.run("--link", "down")
    assert "PORT_DOWN" in host.run("ibv_devinfo")
    assert "state DOWN" in host.run("rdma", "link")
    host.run("--link", "up")
    host.run(programs / "habits", "write")
    assert host.run("cat", f"{SYS}/ports/1/counters/link_downed") == "1\n"


def test_a_port_that_is_down_takes_no_write_from_the_network(daemon_hosts):
    target, writer = daemon_hosts
    with target.start("ib_write_bw", "-F", "-D", 60) as server:
        wait_until(lambda: target.listens(18515), server.__str__)
        with writer.start("ib_write_bw", "-F", "-D", 60, target.address) as client:
            target.await_traffic(server)
            target.run("--link", "down")
            received = target.counters()["rx_packets"]
            assert "status 12" in client.fail()
    assert target.counters()["rx_packets"] == received


def test_a_qp_fails_on_command(host, programs):
    with host.start("--private", programs / "careless", "waits") as program:
        program.wait_for("qpn")
        number = int(program.stdout.split()[1])
        host.run("--fail-qp", hex(number))
        states = {qp["qpn"]: qp["state"] for qp in host.listed(program)["qps"]}
        assert states.pop(number) == "ERR"
        assert list(states.values()) == ["RTS"]
        program.wait_for("event: local work queue catastrophic error\nwrite: Work Request Flushed")


def test_the_report_names_what_went_wrong(host, programs):
    with host.start("--report", programs / "careless", "mistakes") as program:
        program.succeed()
        heading, left, *failed, refused, counters = program.stderr.splitlines()
    assert heading.startswith(f"uroce: careless (pid {program.pid}) sent ")
    assert left == "  not destroyed: CQ 1, MR 1, PD 1, completion channel 1"
    assert len(failed) == 2
    assert all(re.match(r"  failed QP \d+: \w", line) for line in failed)
    assert refused.startswith("  refused call: ")
    assert "PD" in refused
    assert "key_violations 1" in counters
    assert "tx_packets" not in counters


@pytest.mark.parametrize("option", ["--report", "--verbose"])
def test_a_full_queue_is_shown_once(host, programs, option):
    with host.start(option, programs / "careless", "floods") as program:
        program.succeed()
        assert re.findall(r"(?:uroce|refused call): the (\w+) queue is full", program.stderr) in (
            ["send", "receive"], ["receive", "send"])


def test_the_report_of_a_clean_job_is_one_line(host, programs):
    with host.start("--report", "sh", "-c", 'true; "$0" clean; true', programs / "careless") as job:
        job.succeed()
        assert re.fullmatch(r"uroce: careless .* received 0; nothing to report\n", job.stderr)


@pytest.mark.parametrize("script, status, complaint", [
    ('"$0" write', 0, ""),
    ("ibv_devinfo", 125, "uroce0 carried none of its traffic"),
    ("exit 3", 3, ""),
    ("kill -TERM $$", -signal.SIGTERM, ""),
])
def test_force_rdma_fails_a_job_that_sent_nothing(host, programs, script, status, complaint):
    host.run(programs / "habits", "write")
    with host.start("--force-rdma", "sh", "-c", script, programs / "habits") as job:
        assert job.wait() == status
        assert complaint in job.stderr if complaint else job.stderr == ""


def test_force_rdma_passes_signals_on(host):
    script = 'trap "exit 7" TERM; echo ready; while :; do sleep 0.05; done'
    with host.start("--force-rdma", "sh", "-c", script) as job:
        job.wait_for("ready")
        job.signal(signal.SIGTERM)
        assert job.wait() == 7


def test_force_rdma_keeps_what_the_user_set(host, tmp_path):
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text("# osc = sm\r\n  pml = ob1\r\n")
    users = ["env", f"HOME={tmp_path}", "UCX_TLS=ud_verbs"]
    with Process(*users, *host.launcher, "--force-rdma", "env") as job:
        job.wait()
        found = dict(line.split("=", 1) for line in job.stdout.splitlines() if "=" in line)
    assert found["UCX_TLS"] == "ud_verbs"
    assert "OMPI_MCA_pml" not in found
    assert found["OMPI_MCA_osc"] == "ucx,sm"
