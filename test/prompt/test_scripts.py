"""Scripts that judge for themselves, and the proof that each way of judging can fail."""

import json
import re
from pathlib import Path

import pytest
from conftest import LCORES

SCRIPTS = Path(__file__).with_name("scripts")


@pytest.mark.parametrize("script", sorted(SCRIPTS.glob("*.txt")), ids=lambda path: path.stem)
def test_script(prompt, script):
    done = prompt.run(LCORES, "--", "--cmdline-file", script)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


def test_neighbours_are_listed(prompt):
    assert prompt.succeed("show neighbours") == ""
    listed = prompt.succeed("add neighbour 192.0.2.9 02:00:00:00:00:09\nshow neighbours")
    assert listed == "address 192.0.2.9 state permanent mac 02:00:00:00:00:09\n"


@pytest.mark.parametrize("options", [[], ["--no-check", "--no-congestion-control"]])
def test_a_switch_means_what_it_says_whatever_the_command_line(prompt, options):
    for name, show in [("check", "config"), ("congestion-control", "port info 0")]:
        for position in "on", "off":
            done = prompt.pipe(f"set {name} {position}\nshow {show}", *options)
            assert re.search(rf"\s{name}:? +{position}\b", done.stdout), done.stderr


UNMET = {
    "expect completion q within 0": "no completion came",
    "post write q length 1\nexpect completion q opcode read": "opcode is write, not read",
    "post write q length 1\nexpect completion q id > 2": "id is 2, not > 2",
    "post write q length 1\nexpect completion q imm 1": "it has no imm",
    "post write q length 1\nexpect no completion q": "this completion came: id 4",
    "expect frame tx opcode send-only within 0": "the last were",
    "expect no frame rx opcode ack": "this frame matched",
    "expect qp q state err within 0": "state is rts, not err",
    "expect qp q recovery none,selective within 0": "recovery is textbook, not none,selective",
    "expect qp q peer != 192.0.2.9,192.0.2.2 within 0": "peer is 192.0.2.2, not != 192.0.2.9,",
    "expect qp q qkey 1 within 0": "it has no qkey",
    "expect counter tx_rc_write_only_packets != 4 within 0": "it is 4",
    "expect event qp-fatal within 0": "no event came",
    "set pkey 1 0x8001\nexpect no event": "this event came: event pkey-change",
    "fault drop rx opcode cnp\nexpect fault 1 hits 1 within 0": "hits is 0, not 1",
    "expect value 2*3 < 6": "they are 6 and 6",
    "fill m offset 9 hex 01\ncompare m byte 0": "offset 9 holds 0x01, not 0x00",
    "post write q rkey 1\nexpect completion q": "it failed",
}


def test_each_kind_of_expectation_fails_when_it_should(prompt):
    start = f'load "{SCRIPTS}/common/connected.txt"\ncapture start\n'
    done = prompt.pipe(start + "\n".join(UNMET) + "\necho went on", "--textbook")
    complaints = done.stderr.split("\nline ")
    assert len(complaints) == len(UNMET), done.stderr
    for complaint, words in zip(complaints, UNMET.values()):
        assert words in complaint
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "went on")


def test_frames_that_are_not_remembered_are_not_taken_for_none(prompt):
    done = prompt.pipe(f"""load "{SCRIPTS}/common/connected.txt"
        capture start
        post read q length 8
        post write q count 80
        expect completion q count 81
        expect no frame tx opcode read-request for 0
        reset
        expect no frame tx opcode read-request for 0""")
    overrun, forgotten = done.stderr.splitlines()[:2]
    assert overrun.startswith("line 6: ")
    assert "only the last 4096" in overrun
    assert forgotten.startswith("line 8: ")
    assert "until 'capture start'" in forgotten


def test_a_list_that_fits_in_part_says_how_many_were_posted(prompt):
    done = prompt.pipe(f"""load "{SCRIPTS}/common/connected.txt"
        post write q length 8 count 300
        expect completion q count 256
        post write q length 8
        expect completion q id 257
        post recv q count 300""")
    send, receive = done.stderr.splitlines()
    assert send.startswith("line 2: cannot post write after the first 256: ")
    assert receive.startswith("line 6: cannot post a receive after the first 256: ")


def test_cm_frames_are_shown_and_matched_by_name(prompt):
    output = prompt.succeed("""
        both: create qp q
        create qp r
        capture start
        connect qp r no-wait
        expect frame rx cm rej reason invalid-service-id
        peer: accept qp q
        connect qp q
        expect frame tx cm RTU
        show frames""")
    assert re.findall(r"[rt]x cm .*", output)[:5] == [
        "tx cm REQ", "rx cm REJ reason invalid-service-id", "tx cm REQ", "rx cm REP", "tx cm RTU"]
    assert "ud-send-only" not in output


def fields(listing):
    return dict(line.split(maxsplit=1) for line in listing.splitlines() if line.startswith("  "))


def test_show_qp_tells_what_the_qp_waits_for(prompt):
    shown = fields(prompt.connected("""
        peer: post recv q length 0
        peer: modify qp q rnr-timer 0
        post send q length 0
        expect completion q
        post send q length 0
        expect qp q waiting-for rnr-timer
        show qp q"""))
    wanted = {"state": "rts", "qpn": "0x11", "remote-qpn": "0x22", "unacked-psn": "0x65",
              "remote-psn": "0xc8", "credits": "0", "waiting-for": "rnr-timer", "mtu": "1024",
              "recovery": "textbook"}
    assert {name: shown[name] for name in wanted} == wanted
    assert int(shown["round-trip-ns"]) > 0


def test_show_qp_gives_the_agreement_and_the_window(prompt):
    shown = fields(prompt.succeed("""
        both: create mr m size 128k
        both: create qp q
        peer: accept qp q
        connect qp q to 192.0.2.2
        post write q
        expect completion q
        expect counter sack_agreements == 1
        expect qp q recovery selective window 20
        expect qp q recovery Standard, selective peer 192.0.2.9,192.0.2.2 mtu >= 1k
        show qp q""", "--window", "20", "--no-congestion-control"))
    assert (shown["recovery"], shown["window"]) == ("selective", "20")


def test_expect_takes_every_field_that_is_shown(prompt):
    """The first pass learns the fields. Only some values are the same in the second."""
    start = f"""load "{SCRIPTS}/common/connected.txt"
        create qp d type ud
        fault drop rx opcode cnp
        set size 64
        set count 10
        start
        expect traffic state done
        post write q rkey 1
        expect qp q state err
        """
    commands = {"show qp q": "expect qp q", "show qp d": "expect qp d",
                "show faults": "expect fault 1", "show traffic": "expect traffic",
                "expect completion q status != success": "expect completion q"}
    labels = {"name", "fault", "rule"}
    varying = {"round_trip_ns", "window", "seconds", "mmsg_per_s", "gb_per_s", "qpn"}
    done = prompt.pipe(start + "\n".join(commands), "--json")
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    lines, seen = [], set()
    for reply in replies:
        if expect := commands.get(reply["command"].strip()):
            (record,) = reply["records"]
            seen |= record.keys()
            conditions = [f"{name} >= 0" if name in varying else f'{name} "{value}"'
                          for name, value in record.items() if name not in labels]
            lines.append(f"{expect} {' '.join(conditions)}")
    assert len(lines) == len(commands), done.stdout
    assert seen >= {"recovery", "cause", "qkey", "hits", "gb_per_s", "vendor_err"}
    done = prompt.pipe(start + "\n".join(lines))
    assert (done.returncode, done.stderr) == (0, "")


def test_port_statistics_count_from_their_clearing(prompt):
    output = prompt.connected("""
        post write q length 2k
        expect completion q
        show port stats all
        echo --
        show port xstats 1
        echo --
        clear port stats all
        show port stats 0
        echo --
        show port info 1""")
    both, extended, cleared, info = output.split("--\n")
    tester, peer = map(fields, both.split("Statistics")[1:])
    assert (tester["tx_packets"], tester["tx_bytes"]) == ("2", str(2 * (1024 + 58) + 16))
    assert (peer["rx_packets"], peer["rx_bytes"]) == (tester["tx_packets"], tester["tx_bytes"])
    assert fields(extended)["rx_rc_write_last_packets"] == "1"
    assert set(fields(cleared).values()) == {"0"}
    assert (fields(info)["link"], fields(info)["gid-1"]) == ("up", "192.0.2.2")


def test_memory_is_dumped_and_variables_are_text(prompt):
    output = prompt.succeed("""
        create mr m size 20
        fill m text "Ab c" offset 15
        dump m
        let size = 2 * 1k - $m.size
        let date 2026-12-25
        let odd "a # b; quit"
        echo ${size}B $date $odd $$5""")
    assert output.splitlines()[1:] == [
        "00000000  " + "00 " * 15 + "41  |...............A|",
        "00000010  " + "62 20 63 00".ljust(48) + " |b c.|",
        "2028B 2026-12-25 a # b; quit $5",
    ]
