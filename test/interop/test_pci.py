"""In the guest, uroce drives an emulated PCI NIC with DPDK's own driver and huge pages."""

import json
from contextlib import contextmanager

import pytest
from guest import GUEST_TIMEOUT, HOST, SPARE_NICS
from process import Process

ON_NIC = "192.0.2.3"
OPERATIONS = ["send", "send-imm", "write", "write-imm", "read", "fetch-add", "compare-swap"]
COUNT = 40
OPTIONS = ["--json", "--timeout", GUEST_TIMEOUT]


@contextmanager
def given_to_dpdk(guest, address):
    guest.bind(address, "uio_pci_generic")
    with guest.huge_pages():
        yield


@pytest.mark.parametrize("model", SPARE_NICS)
def test_checked_data_crosses_the_nic(guest, build_dir, model):
    testpmd = build_dir / "app/testpmd/uroce-testpmd"
    nic = guest.pci_address(SPARE_NICS[model])
    traffic = f"--op {','.join(OPERATIONS)} --size 20001 --count {COUNT} --qp-timeout 18".split()
    with (
        given_to_dpdk(guest, nic),
        guest.neighbour(f"{HOST}/24", mtu=1500) as host,
        guest.start(testpmd, "-a", nic, "--", "--ip", f"{ON_NIC}/24", *OPTIONS) as inside,
    ):
        inside.wait_for("listening")
        mappings = guest.run("cat", f"/proc/{inside.pid}/maps")
        assert "/dev/hugepages/" in mappings
        assert f"{nic}/resource" in mappings
        command = [testpmd, "--iface", "eth0", "--peer", ON_NIC, *OPTIONS, *traffic]
        with Process(*host.enter, *command) as outside:
            reports = [json.loads(end.succeed(GUEST_TIMEOUT)) for end in (outside, inside)]

    for report in reports:
        assert [run["operation"] for run in report["runs"]] == OPERATIONS
        for run in report["runs"]:
            assert (run["messages"], run["checked_bytes"]) == (COUNT, COUNT * run["size"]), run
