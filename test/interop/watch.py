"""The switch counts the frames to Soft-RoCE that have a form of doc/sack.md.

Soft-RoCE may ignore a reserved bit or a surplus payload, so its results need not show them.
"""

import json

from guest import GUEST, GUEST6, VLAN_GUEST, VLAN_GUEST6, Guest

# Offsets are in bits from the UDP header. Lengths include that header and the ICRC.
OPCODE = "@th,64,8"
MTUS = [256, 512, 1024, 2048, 4096]
EXTENSIONS = {
    "ack_with_payload": f"{OPCODE} 0x11 udp length != 28",
    "read_with_payload": f"{OPCODE} 0x0c udp length != 40",
    "first_with_overlap": f"{OPCODE} 0x0d udp length != {set(28 + mtu for mtu in MTUS)}",
    "middle_with_overlap": f"{OPCODE} 0x0e udp length != {set(24 + mtu for mtu in MTUS)}",
    "reserved_bits": "@th,128,8 & 0x7f != 0",
}


class Watch:
    """Sees each frame before `Loss` can drop it, for as long as the switch exists."""

    def __init__(self, guest: Guest) -> None:
        self._switch = guest.switch
        counters = "".join(f"counter {name} {{}}; " for name in ["frames", *EXTENSIONS])
        rules = "".join(f"{match} counter name {name}; " for name, match in EXTENSIONS.items())
        to_guest = "oifname tap0 udp dport 4791 jump roce"
        self._switch.run(
            "nft",
            f"table bridge watch {{ {counters} chain roce {{ counter name frames; {rules} }}; "
            "chain to_guest { type filter hook forward priority -1; "
            f"ip daddr {{ {GUEST}, {VLAN_GUEST} }} {to_guest}; "
            f"ip6 daddr {{ {GUEST6}, {VLAN_GUEST6} }} {to_guest}; }}; }}",
        )

    def take_counts(self) -> dict[str, int]:
        """Since the last call: all RoCE `frames`, and those of each extension that was seen."""
        listing = json.loads(self._switch.run("nft", "--json", "reset counters"))
        counters = [item["counter"] for item in listing["nftables"] if "counter" in item]
        return {counter["name"]: counter["packets"] for counter in counters if counter["packets"]}

    def take_standard_frames(self) -> int:
        """How many have come since the last call. Fails if any was not standard."""
        counts = self.take_counts()
        frames = counts.pop("frames", 0)
        assert not counts, f"of {frames} frames to Soft-RoCE, these were not standard: {counts}"
        return frames
