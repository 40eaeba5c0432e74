"""The generators, and the shipped checks, in one process and between two."""

import re
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import LCORES
from process import Process

CHECKS = Path(__file__).parents[2] / "app/testpmd/checks"


@pytest.fixture
def start(prompt):
    """Starts the tester or the peer, on a memif link."""
    ready = prompt.folder / "ready"
    ready.write_text("echo the peer is up")
    with ExitStack() as cleanup:
        def one(end, *options):
            first = ["--cmdline-file", ready] if end == "peer" else []
            command = prompt.command(LCORES, *prompt.memif(end), *first, *options)
            process = cleanup.enter_context(Process(*command))
            if first:
                process.wait_for("the peer is up")
            return process
        yield one


def passed(output):
    return set(re.findall(r"^passed (.*)", output, re.M))


def every_check():
    return {path.stem for path in CHECKS.glob("*.txt")} - {"all"}


def test_uroce_passes_every_check_in_one_process(prompt):
    output = prompt.succeed(f'load "{CHECKS}/all.txt"')
    assert passed(output) == every_check()
    assert output.endswith(f"\n{len(every_check())} passed, 0 failed\n")


def test_uroce_passes_every_check_across_a_link(start):
    peer = start("peer", "--role", "peer", "--cmdline-file", CHECKS / "all.txt")
    tester = start("tester", "--cmdline-file", CHECKS / "all.txt")
    assert passed(tester.succeed()) == passed(peer.succeed()) == every_check()


def test_a_peer_that_misbehaves_fails_just_those_checks(prompt, start):
    """The tester finds one fault and the peer the other, and each tells the other end."""
    sabotage = {"misaligned-atomic": "peer: fault rewrite tx nak remote-operation",
                "nak-remote-access": "peer: fault rewrite rx nak remote-operation",
                "out-of-range": ""}
    for name, fault in sabotage.items():
        script = (CHECKS / f"{name}.txt").read_text().replace(
            "load common/connect.txt", f'load "{CHECKS}/common/connect.txt"\n{fault}\nboth: sync')
        (prompt.folder / name).write_text(script.replace(" psn $q.psn", " psn $q.psn within 0.5"))
    all_three = prompt.folder / "all"
    all_three.write_text("".join(f"load {name} keep-going\n" for name in sabotage))
    peer = start("peer", "--role", "peer", "--cmdline-file", all_three)
    tester = start("tester", "--cmdline-file", all_three, "--junit", prompt.folder / "junit.xml")
    for words in ("expect frame rx nak invalid-request", "the other end failed this check"):
        assert words in tester.fail()
    assert re.search(r"nak-remote-access:\d+: expect completion.*\n.* rem-op-err", peer.fail())
    assert passed(tester.stdout) == passed(peer.stdout) == {"out-of-range"}
    assert tester.stdout.endswith("FAILED: misaligned-atomic, nak-remote-access\n"
                                  "1 passed, 2 failed\n")
    cases = ElementTree.parse(prompt.folder / "junit.xml").findall("testsuite/testcase")
    assert [(case.get("name"), len(case)) for case in cases] == list(zip(sabotage, [1, 1, 0]))
    assert re.search(r"misaligned-atomic:\d+: tester: expect frame rx nak invalid-request.*"
                     r"frames at the tester.* nak remote-operation", cases[0][0].text, re.S)


def test_the_end_under_test_is_told_to_take_its_role(prompt):
    done = prompt.run(*prompt.memif("peer"), "--cmdline-file", CHECKS / "all.txt")
    assert done.returncode == 1
    assert "start it with --role peer" in done.stderr


def test_traffic_runs_on_while_the_prompt_shows_and_impairs_it(prompt):
    (prompt.folder / "s").write_text("""
        set op write-imm
        set size 3k
        set qp-timeout 12
        set depth 7
        set depth default
        show config
        start
        expect traffic state running messages > 0 checked-bytes > 0
        show traffic for 200ms every 100ms
        fault drop tx nth 5 opcode write-only-immediate
        expect counter retransmitted_packets > 0
        stop
        show latency
        set ping-pong on
        set op send
        set count 50
        start
        expect traffic state done messages 50 checked-bytes 2*50*3k""")
    done = prompt.run(LCORES, "--", "--cmdline-file", "s")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("op write-imm size 3072 transport rc qps 1 depth 128 ")
    live = re.findall(r"state running .* messages (\d+) .* gb-per-s [\d.]+", done.stdout)
    assert len(live) == 3
    assert int(live[0]) <= int(live[-1])
    assert int(re.search(r"\nwrite-imm +3072 +1 +128 +(\d+)", done.stdout)[1]) >= int(live[-1])
    bars = re.findall(r" us +(\d+) #*$", done.stdout, re.M)
    assert sum(map(int, bars)) == int(re.search(r"samples (\d+) min-us", done.stdout)[1]) > 0


def test_answers_and_rules_for_one_qp_strike_the_traffic(prompt):
    (prompt.folder / "s").write_text("""
        set op write-imm
        set size 64
        set qps 2
        start
        expect traffic state running messages > 0
        peer: fault answer rnr 1 every 50 count 3
        peer: expect fault 1 hits 3
        expect counter rnr_nak_retry_err > 0
        capture start
        expect frame rx opcode ack
        capture stop
        fault duplicate tx qpn $frame.dest_qp nth 1
        expect fault 1 hits 1
        stop
        peer: fault answer nak remote-access nth 1
        start
        expect traffic state failed
        peer: expect fault 2 hits 1""")
    done = prompt.run(LCORES, "--", "--cmdline-file", "s")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


def test_traffic_that_fails_fails_the_script(prompt):
    (prompt.folder / "s").write_text("""
        set qp-timeout 8
        set op write-imm
        fault drop tx opcode write-first
        start
        expect traffic state failed
        stop""")
    done = prompt.run(LCORES, "--", "--cmdline-file", "s")
    assert done.returncode == 1
    assert re.search(r"s:7: stop: QP 0x\w+ failed", done.stderr)


def test_the_prompt_serves_one_initiator_after_another(prompt, start):
    (prompt.folder / "target").write_text("set keep-serving on\nstart\nsync within 30\nstop")
    (prompt.folder / "initiator").write_text("".join(
        f"set count {count}\nstart\nexpect traffic state done within 30\n" for count in (5, 6)
    ) + "sync")
    peer = start("peer", "--role", "peer", "--cmdline-file", prompt.folder / "target")
    peer.wait_for("listening")
    start("tester", "--cmdline-file", prompt.folder / "initiator").succeed()
    assert re.findall(r"^send +65536 +1 +16 +(\d+)", peer.succeed(), re.M) == ["5", "6"]


def test_the_prompt_is_the_target_of_a_plain_run(prompt, start):
    (prompt.folder / "s").write_text("start\nexpect traffic state done messages 100 within 30")
    peer = start("peer", "--cmdline-file", prompt.folder / "s")
    peer.wait_for("listening")
    start("tester", "--op", "send", "--count", "100").succeed()
    peer.succeed()
