"""In the guest, which has huge pages, dpdk-dumpcap captures the frames of a running device."""

from guest import GUEST_TIMEOUT, HOST, SPARE_NICS
from process import Process, run
from test_pci import ON_NIC, OPTIONS, given_to_dpdk

# DPDK hooks the two directions one after the other, and a slow guest may pause in between.
FRAMES = 2000
WRITE_ONLY, ACKNOWLEDGE = "10", "17"


def test_dumpcap_sees_both_directions(guest, build_dir):
    testpmd = build_dir / "app/testpmd/uroce-testpmd"
    nic = guest.pci_address(SPARE_NICS["e1000"])
    capture = guest.shared / "dumpcap.pcapng"
    traffic = "--op write --size 100 --depth 2 --duration 100 --qp-timeout 20".split()
    with (
        given_to_dpdk(guest, nic),
        guest.neighbour(f"{HOST}/24", mtu=1500) as host,
        guest.start(testpmd, "-a", nic, "--", "--ip", f"{ON_NIC}/24", *OPTIONS) as inside,
    ):
        inside.wait_for("listening")
        with Process(*host.enter, testpmd, "--iface", "eth0", "--peer", ON_NIC, *OPTIONS, *traffic):
            with guest.start("dpdk-dumpcap", "-i", nic, "-c", FRAMES, "-w", capture) as dumpcap:
                dumpcap.succeed(GUEST_TIMEOUT)
            assert inside.running, str(inside)

    fields = run("tshark", "-r", capture, "-Tfields", "-eip.src", "-einfiniband.bth.opcode")
    seen = {tuple(line.split()) for line in fields.splitlines()}
    assert {(HOST, WRITE_ONLY), (ON_NIC, ACKNOWLEDGE)} <= seen
