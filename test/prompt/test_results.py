"""What a CI system reads: the exit status, JUnit XML and JSON."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import LCORES
from process import TIMEOUT, Process

EXAMPLE = Path(__file__).parents[2] / "app/examples/drive_testpmd.py"
NULL_PORT = ["--vdev=net_null0,no-rx=1", "--", "--ip", "192.0.2.1/24", "--timeout", "0.2"]
BOTH_ENDS = ["--"]
INITIATOR = [*NULL_PORT, "--peer", "192.0.2.2"]
FAILING = "set qp-timeout 8\nset retry 0\nset op write\nfault drop tx opcode write-first\nstart\n"

NOTHING_TESTED = {
    "no-peer": (INITIATOR, "start\nstop", "cannot connect to 192.0.2.2"),
    "no-peer-and-no-stop": (INITIATOR, "start", "cannot connect to 192.0.2.2"),
    "no-initiator": (NULL_PORT, "start\nwait 10ms\nstop", "no initiator ran any traffic"),
    "other-peer": (BOTH_ENDS, "set peer 192.0.2.9\nstart", "cannot reach the peer 192.0.2.9"),
    "cut-short": (BOTH_ENDS, "set size 64,1k,4k\nset duration 60\nstart\nstop", "only 1 of 3 runs"),
    "failed-unseen": (BOTH_ENDS, FAILING, "at the end of the input: stop: QP"),
    "too-slow": (BOTH_ENDS, "set rate 100000Gbps\nstart\nstop", "short of its rate"),
    "empty": (BOTH_ENDS, "", "the input has no command"),
    "misspelt": (BOTH_ENDS, "expcet value 1 == 2", "unknown word 'expcet'"),
    "misspelt-for-the-peer": (NULL_PORT, "peer: expcet value 1 == 2", "unknown word 'expcet'"),
}


@pytest.mark.parametrize("case", NOTHING_TESTED)
def test_a_pipe_that_did_not_do_what_it_says_fails(prompt, case):
    port, lines, words = NOTHING_TESTED[case]
    done = prompt.run(LCORES, *port, "-i", stdin=lines.encode())
    assert done.returncode == 1, done.stderr
    assert words in done.stderr, done.stderr


@pytest.mark.parametrize("script", ["", "# expect value 1 == 2\n\n", "wait 0\nload empty"])
def test_a_script_with_no_command_fails(prompt, script):
    (prompt.folder / "empty").touch()
    done = prompt.script(script)
    assert done.returncode == 1
    assert "the input has no command" in done.stderr


def test_an_empty_pipe_may_follow_a_script(prompt):
    assert prompt.succeed("echo ran", "-i") == "ran\n"


def replies(prompt, lines, status=0):
    done = prompt.run(LCORES, "--", "-i", "--json", stdin=lines.encode())
    assert (done.returncode, done.stderr) == (status, ""), done.stdout
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_list_with_no_duration_runs_every_size(prompt):
    *_, stop = replies(prompt, "set size 64,1k\nstart\nexpect traffic state done within 20\nstop")
    assert [(run["size"], run["seconds"] >= 1) for run in stop["runs"]] == [(64, 1), (1024, 1)]


def test_traffic_in_one_process_goes_to_the_address_that_was_set(prompt):
    replies(prompt, """
        add address 2001:db8::1/64
        peer: add address 2001:db8::2/64
        set peer 2001:db8::2
        set count 1
        capture start
        start
        expect frame tx opcode send-first dst-ip 2001:db8::2""")


def test_each_command_gives_one_object(prompt):
    (prompt.folder / "inner").write_text("echo one\nexpect value 1 == 2\necho two")
    created, shown, echoed, unmet, mistake, loaded = replies(prompt, """\
        both: create qp q qpn 0x11
        # Neither a comment nor an empty line is a command.

        show qp q
        echo "\\\u00e9</>"
        expect qp q state rts within 0
        shwo qp
        load inner keep-going""", status=1)
    assert (created["line"], created["records"]) == (1, [{"qpn": 0x11}] * 2)
    (qp,) = shown["records"]
    assert (shown["line"], qp["name"], qp["transport"], qp["rnr_retry"]) == (4, "q", "rc", 0)
    assert (echoed["status"], echoed["error"], echoed["output"]) == ("ok", None, "\\\u00e9</>\n")
    assert (unmet["status"], mistake["status"], loaded["status"]) == ("unmet", "error", "unmet")
    assert "state is init, not rts" in unmet["error"]
    assert loaded["output"] == "one\n"
    assert loaded["error"].startswith("inner:2: ")


def test_the_python_example_drives_the_prompt(prompt):
    with Process(sys.executable, EXAMPLE, prompt.program) as example:
        assert len(re.findall(r"^lost packet \d+: ", example.succeed(), re.M)) == 4


def test_junit_tells_failures_from_mistakes_and_keeps_text_as_text(prompt):
    scripts = {"good.txt": "echo fine", "a<&>.txt": "expect value 2 < 1 # ]]>\x01",
               "typo.txt": "\nehco", "never.txt": ""}
    for name, lines in scripts.items():
        (prompt.folder / name).write_text(lines)
    done = prompt.script("".join(f"load {name} keep-going\n" for name in scripts), "--junit", "out")
    assert done.returncode == 1
    assert done.stdout == "fine\nFAILED: a<&>, typo\n1 passed, 2 failed\n"
    suite = ElementTree.parse(prompt.folder / "out").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    good, unmet, typo = suite
    assert (good.get("name"), len(good)) == ("good", 0)
    assert unmet.find("failure").text.startswith("a<&>.txt:1: expect value 2 < 1 # ]]>?\n")
    assert typo.find("error").get("message").startswith("typo.txt:2: unknown word 'ehco'")


def test_junit_stays_well_formed_whatever_bytes_an_error_quotes(prompt):
    prompt.folder.joinpath("s").write_bytes(b"capture start no/\x01\xff")
    subprocess.run(prompt.command("--cmdline-file", "s", "--junit", "out"), cwd=prompt.folder,
                   capture_output=True, timeout=TIMEOUT, check=False)
    assert "cannot create" in ElementTree.parse(prompt.folder / "out").find(".//error").text


def test_a_plain_script_is_one_junit_case(prompt):
    assert prompt.succeed("wait 0", "--junit", "out") == "1 passed, 0 failed\n"
    assert ElementTree.parse(prompt.folder / "out").find(".//testcase").get("name") == "script"
