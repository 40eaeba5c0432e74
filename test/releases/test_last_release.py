"""This tree against the last release, on memif. scripts/check-release runs this."""

import re
from pathlib import Path

import pytest
from rig import INITIATOR, TARGET, results

HERE = Path(__file__).parent
CHECKS = HERE.parents[1] / "app/testpmd/checks"
COUNT, SIZE = 500, 20_001
# The old release would count a report as malformed, and answer a part with a NAK.
ERRORS = {"rx_malformed", "rx_icrc_errors", "rx_sack_errors", "req_cqe_error", "resp_cqe_error"}


@pytest.fixture(params=["new-initiates", "old-initiates"])
def ages(request):
    """Of the initiator and the target."""
    return ("new", "old") if request.param == "new-initiates" else ("old", "new")


@pytest.mark.parametrize("faults", ["", "--loss 1%", "--loss 5%", "--reorder 2% --duplicate 2%"])
@pytest.mark.parametrize("operation", ["send", "write-imm", "read"])
def test_a_stream_of_checked_messages(rigs, ages, operation, faults):
    """By hand, since the two tools' handshakes differ."""
    link = rigs["new"].memif().addressed()
    both = f"--json --op {operation} --size {SIZE} --timeout 20 {faults}"
    # The target has no count, as the old one would take each part of a READ for a message.
    target = rigs[ages[1]].start(
        f"{both} --target --peer {INITIATOR} --qpn 0x11 --remote-qpn 0x22 --remote-psn 0xfffffe "
        "--rkey 0x1234 --iova 0x10000 --duration 60", link.target)
    target.wait_for("ready")
    initiator = rigs[ages[0]].start(
        f"{both} --peer {TARGET} --qpn 0x22 --psn 0xfffffe --remote-qpn 0x11 "
        f"--remote-rkey 0x1234 --remote-iova 0x10000 --count {COUNT}", link.initiator)
    reports = [results(initiator)]
    target.signal()
    reports.append(results(target))

    (checked,) = reports[0 if operation == "read" else 1]["runs"]
    assert (checked["messages"], checked["checked_bytes"]) == (COUNT, COUNT * SIZE)
    counters = {age: report["counters"][role]
                for age, report, role in zip(ages, reports, ("initiator", "target"))}
    for counted in counters.values():
        assert not counted.keys() & {*ERRORS, "sack_agreements"}, counted
        assert ("impair_lost" in counted) == ("--loss" in faults), counted
    if ages[0] == "new":
        offers = counters["new"]["sack_offers_sent"]
        assert offers <= 6
        assert counters["old"]["cm_drop_unsupported"] == offers or faults


def run_script(rigs, ages, script):
    """Returns the output of the tester and of the peer."""
    link = rigs["new"].memif().addressed()
    ready = rigs["new"].folder / "ready"
    ready.write_text("echo the peer is up")
    peer = rigs[ages[1]].start(
        f"--role peer --cmdline-file {ready} --cmdline-file {script}", link.target)
    peer.wait_for("the peer is up")
    tester = rigs[ages[0]].start(f"--peer {TARGET} --cmdline-file {script}", link.initiator)
    return tester.succeed(), peer.succeed()


@pytest.mark.parametrize("is_lossy", [False, True], ids=["lossless", "lossy"])
def test_long_messages_through_the_connection_manager(rigs, ages, is_lossy):
    script = rigs["new"].folder / "script"
    text = (HERE / "long-messages.txt").read_text()
    script.write_text(text if is_lossy else re.sub(r".*\bfault\b.*\n", "", text))
    output = run_script(rigs, ages, script)[ages.index("new")]
    assert re.search(r"^ +recovery +standard$", output, re.M), output


def test_each_passes_the_others_checks(rigs, ages):
    for output in run_script(rigs, ages, CHECKS / "all.txt"):
        passed = set(re.findall(r"^passed (.*)", output, re.M))
        assert passed == {path.stem for path in CHECKS.glob("*.txt")} - {"all"}
