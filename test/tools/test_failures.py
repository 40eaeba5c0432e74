"""A broken network or peer ends the program by itself, with the cause."""

import signal

import pytest
from netns import bridge
from rig import TARGET, Link, Port, results


def test_a_missing_interface(rig):
    message = rig.start("", Port(options="--iface eth7", host=rig.host())).fail()
    assert "eth7" in message


def test_a_link_that_never_comes_up(rig):
    link = rig.memif().addressed()
    assert "the link is down" in rig.start("--peer 192.0.2.9 --timeout 0.2", link.target).fail()


def test_an_unreachable_host(rig):
    link = rig.on_veth("af_packet").addressed()
    message = rig.start(f"--peer {TARGET} --timeout 0.3", link.initiator).fail()
    assert f"cannot connect to {TARGET}" in message
    assert "unreachable" in message


def test_a_host_that_speaks_no_roce(rig):
    link = rig.kernel_interfaces()
    message = rig.start(f"--peer {TARGET} --timeout 0.3", link.initiator).fail()
    assert "no answer" in message
    assert "uroce-testpmd is listening" in message


def test_the_wrong_cm_port_and_an_interrupted_listener(rig):
    target, initiator = rig.pair(rig.memif().addressed(), "--cm-port 7")
    assert "port 7" in initiator.fail()
    assert "listen" in initiator.stderr
    target.signal()
    assert results(target)["interrupted"]
    assert not (rig.folder / "memif").exists(), "the port was not closed"


def test_a_listener_that_nobody_calls(rig):
    link = rig.on_veth("af_packet").addressed()
    assert "nobody connected in 0.2 s" in rig.listen(link, "--timeout 0.2").fail()


def test_ends_with_different_mtus(rig):
    link = rig.memif().addressed()
    _, initiator = rig.pair(Link(link.target, link.initiator.plus("--mtu 4200")), "")
    assert "MTU" in initiator.fail()


def test_a_hop_with_a_small_mtu(rig):
    switch = rig.host()
    link = rig.through(switch).addressed()
    bridge(switch, "bridge", "left", "right")
    switch.ip("link set dev left mtu 600")
    target, initiator = rig.pair(link, "--op write --qp-timeout 12")
    assert "every hop's MTU carries a path MTU of 1024" in initiator.fail()
    assert "the initiator failed" in target.fail()


def test_a_link_that_dies(rig):
    link = rig.kernel_interfaces()
    target = rig.listen(link)
    initiator = rig.start(f"--peer {TARGET} --op write --duration 20 --timeout 2", link.initiator)
    target.wait_for("connected")
    initiator.wait_for("Gb/s")
    link.target.host.ip("link set dev eth0 down")
    for end in (initiator, target):
        assert "the link is down" in end.fail()


@pytest.mark.parametrize("victim", [0, 1], ids=["target", "initiator"])
def test_a_peer_that_falls_silent(rig, victim):
    link = rig.memif().addressed()
    ends = (
        rig.listen(link),
        rig.start(f"--peer {TARGET} --op write --duration 20", link.initiator),
    )
    ends[0].wait_for("Gb/s")
    ends[victim].signal(signal.SIGSTOP)
    assert "check that the peer is still running" in ends[1 - victim].fail()


def test_a_hand_set_peer_with_another_qp_number(rig):
    _, initiator = rig.hand_set_pair(rig.memif().addressed(), "", "--remote-qpn 99 --qp-timeout 8")
    assert "agree on the addresses, QP numbers" in initiator.fail()


def test_a_hand_set_peer_with_another_key(rig):
    for end in rig.hand_set_pair(rig.memif().addressed(), "--op read", "--remote-rkey 0x9999"):
        assert "key" in end.fail().splitlines()[-1].lower()
