"""A mistake on the command line is named, with its mend."""

import pytest

PORT = "--vdev=net_null0 -- --ip 192.0.2.2/24"
BY_HAND = f"{PORT} --peer 192.0.2.1 --remote-qpn 17"

MISTAKES = {
    "-- --sise 4": "'--sise' is not an option: did you mean '--size'?",
    "-- --colour": "'--colour' is not an option; --help",
    "--sise 4": "'--sise' is not an option: did you mean '--size'?",
    "-l 0 --sise=4 --": "--sise=4 is not an EAL option: did you mean '--size', after --?",
    "--size": "--size: 1 required",
    "--size 12q": "--size: '12q' is not a size from 0 to 2147483648, written like",
    "--size 3g": "'3g' is not a size",
    "--size 0x1000000000000000k": "is not a size",
    "--size 1,,2": "'' is not a size",
    "--size 1,024": "'1,024' may be one number or a list",
    "--size 9,216": "'9,216' may be one number or a list",
    "--size 4,200": "'4,200' may be one number or a list",
    "--size 10,240": "'10,240' may be one number or a list",
    "--size 65,536": "'65,536' may be one number or a list",
    "--qps 1,000": "'1,000' may be one number or a list",
    "--size 1.000": "'1.000' is not a size",
    "--size 1.3k": "'1.3k' is not a size",
    "--size 4k..64": "'64' is not a size from 4096",
    "--rate 10": "'10' is not a rate of bits like 2Gbps",
    "--rate 2GB/s": "'2GB/s' is not a rate",
    "--rate 1Gbps --size 0": "cannot pace empty messages",
    "--ping-pong --bidirectional": "give only one of",
    "--transport ud --op write-imm": "UD has no write-imm",
    "--keep-serving": "--keep-serving is for a target",
    "--junit a.xml": "--junit is for scripts",
    "--size=-1": "'-1' is not a size",
    "--op wirte": "'wirte' is not one of send, send-imm, write,",
    "--op \x1b[2J": "'?[2J' is not one of",
    "--duration nan": "'nan' is not a time",
    "--duration 0": "'0' is not a time",
    "--loss 101%": "'101%' is not a probability",
    "--retry 8": "'8' is not a number from 0 to 7",
    "--path-mtu 1500": "'1500' is not one of 256, 512,",
    "--depth 10 --batch 4": "--depth 10 is not a multiple of --batch 4",
    "--ping-pong --op read": "leave out --op read",
    "--ping-pong --depth 4": "--depth does not go with --ping-pong",
    "--transport uc --op read": "UC has no read",
    "--transport uc --op write": "use --op write-imm, or --no-check",
    "--op write --region 1m": "--region needs --no-check",
    "--op send --no-check --region 1m": "--op write, write-imm or read",
    "--op read --no-check --region 1k": "--region 1024 cannot hold a message of --size 65536",
    "--peer 192.0.2.1": "--peer needs a port: give --iface",
    "--peer nowhere": "'nowhere' is not an address",
    "--vdev=net_null0": "give --ip ADDR/LEN",
    "--vdev=net_null0 --ip 192.0.2.2/24": "--ip is not an EAL option: put -- before it",
    "--iface lo --mtu 9000": "--mtu does not go with --iface",
    f"{PORT} --op read": "--op is for the initiator to decide",
    f"{PORT} --qpn 17": "give --remote-qpn too",
    f"{PORT} --remote-qpn 17": "--remote-qpn needs --peer",
    f"{BY_HAND} --op read": "needs --remote-rkey",
    f"{BY_HAND} --op write --remote-rkey 1": "use --op write-imm, or --no-check",
    f"{BY_HAND} --size 1,2": "give one --op, one --size",
}

FAILURES = {
    "--transport ud --size 5k": "a UD message is one packet: give a --size of at most 4096",
    "--transport uc --size 64 --count 9 --loss 100%": "none of the 9 messages arrived",
    "--rate 1/s --duration 10ms": "the run ended before its first message",
    "--colour 4": "check the EAL options, and put uroce-testpmd's own after --",
    "stray --": "'stray' is not an EAL option",
    "--vdev=net_nonesuch0 -- --ip 192.0.2.2/24": "net_nonesuch0",
    f"{PORT} --port-id 3": "there is no port 3: --port-id may be 0 (net_null0)",
    "--vdev=net_null0 -- --ip 192.0.2.300/24": "192.0.2.300",
    f"{PORT} --peer 198.51.100.1": "no route to the address: check the prefix length",
    f"{PORT} --peer 2001:db8::1 --remote-qpn 17": "no IPv6 address from which to reach 2001:db8::1",
    "--mtu 1500 --path-mtu 4096": "give --path-mtu 1024, or raise the link's MTU",
    "--size 2g --depth 16k": "lower --size, --depth or --qps",
}


@pytest.mark.parametrize("arguments", MISTAKES, ids=ascii)
def test_a_bad_option_gives_one_line_and_status_2(rig, arguments):
    process = rig.spawn(rig.program, *arguments.split())
    assert (process.wait(), process.stdout) == (2, "")
    (line,) = process.stderr.splitlines()
    assert line.startswith("uroce-testpmd: ")
    assert MISTAKES[arguments] in line


@pytest.mark.parametrize("arguments", FAILURES)
def test_what_cannot_be_set_up_gives_status_1(rig, arguments):
    process = rig.spawn(rig.program, *arguments.split())
    assert process.wait() == 1
    assert FAILURES[arguments] in process.stderr
    assert "Usage" not in process.stdout
