#!/usr/bin/env python3
"""Drives uroce-testpmd's prompt: loses each packet of a WRITE in turn, and checks the recovery.

Usage: drive_testpmd.py [PATH OF uroce-testpmd]
"""

import json
import subprocess
import sys
from typing import Any

program = sys.argv[1] if len(sys.argv) > 1 else "uroce-testpmd"
testpmd = subprocess.Popen([program, "-i", "--json"], stdin=subprocess.PIPE,
                           stdout=subprocess.PIPE, text=True)


def run(command: str) -> Any:
    """Sends one command, and returns the records of its reply."""
    assert testpmd.stdin and testpmd.stdout
    print(command, file=testpmd.stdin, flush=True)
    reply = json.loads(testpmd.stdout.readline())
    if reply["status"] != "ok":
        raise RuntimeError(reply["error"])
    return reply["records"]


with testpmd:
    run("both: create mr m size 16k")
    run("both: create qp q")
    run("peer: accept qp q")
    run("connect qp q")
    mtu = run("show qp q")[0]["mtu"]
    for packet in range(1, 16384 // mtu + 1):
        run("clear port stats")
        run(f"fill m pattern {packet}")
        run(f"fault drop tx qp q nth {packet}")
        run("post write q")
        run("expect completion q opcode write")
        run(f"peer: compare m pattern {packet}")
        resent = run("show port stats 0")[0]["retransmitted_packets"]
        print(f"lost packet {packet}: {resent} resent")
sys.exit(testpmd.returncode)
