"""The prompt's shipped checks, with Soft-RoCE as the peer, driven through --verbs-device."""

import re
from pathlib import Path

from guest import GUEST, GUEST_TIMEOUT, HOST
from networks import PACKET_PORT, unpinned
from process import Process

CHECKS = Path(__file__).parents[2] / "app/testpmd/checks"
# What the tester says of each check in which Soft-RoCE departs from the specification.
DEPARTURES = {
    "receive-overflow": "status is rem-op-err, not rem-inv-req-err",
}


def test_soft_roce_passes_the_checks_but_for_its_known_departures(guest, build_dir):
    program = build_dir / "app/testpmd/uroce-testpmd"
    script = "--cmdline-file", CHECKS / "all.txt"
    port = unpinned(), PACKET_PORT, "--", "--ip", f"{HOST}/24", "--mtu", 4200, "--peer", GUEST
    with guest.neighbour() as host, guest.start(program, "--verbs-device", "rxe0", *script) as peer:
        with Process(*host.enter, program, *port, *script) as tester:
            complaints = tester.fail(GUEST_TIMEOUT)
            passed = set(re.findall(r"^passed (.*)", tester.stdout, re.M))
            expected = {path.stem for path in CHECKS.glob("*.txt")} - {"all", *DEPARTURES}
            assert passed == expected, f"{complaints}\n{peer.stderr}"
        for name, words in DEPARTURES.items():
            assert re.search(f"/{name}.txt:.*{words}", complaints), complaints
        assert peer.wait() == 1
