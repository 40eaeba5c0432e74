"""Where a packet's cycles go, from perf's samples of both ends of uroce-testpmd."""

import math
import re
from collections import Counter
from pathlib import Path

from cases import RATE
from ends import ROLES, Testpmd
from runner import Runner, running, scratch_folder

# A sample belongs to the first stage that matches its function and library.
STAGES = {
    "copy to memory": r"mem(move|cpy)|wire::kernel::.*\bplace\b",
    "ICRC, with the sender's copy": r"wire::kernel::|crc32",
    "port driver": r"librte_net_|rte_eth_|guarded_burst",
    "clock": r"::now\b|clock_gettime|vdso",
    "mbufs, steering, parsing": r"uroce::(pmd|wire)::|RxPipeline::process|librte_",
    "requester": r"roce::.*\b(Requester|send_requests|Builder|add_request_packets|Completer)\b",
    # The responder is inlined into the receive pipeline's handle_run().
    "responder": r"roce::.*\b(Responder|handle_run|ResponseSender|send_responses|send_ack)\b",
    "engine": r"uroce::roce::",
    "verbs": r"liburoce",
    "uroce-testpmd": r"uroce-testpmd",
    "other": r"",
}
# The size of a WRITE for each size of packet.
MESSAGES = {64: 64, 4096: 65536}


def stage_of(place: str) -> str:
    return next(stage for stage, pattern in STAGES.items() if re.search(pattern, place))


def shares(samples: str) -> dict[str, float]:
    """Of the time from the first sample in the ICRC to the last, which leaves out the start-up."""
    stages = [stage_of(line) for line in samples.splitlines()]
    moving = [index for index, stage in enumerate(stages) if stage == stage_of("crc32")] or [0]
    counts = Counter(stages[moving[0]:moving[-1] + 1])
    return {stage: counts[stage] / max(counts.total(), 1) for stage in STAGES}


def cycles_per_second() -> float:
    """The nominal rate: a virtual machine has no counter of the real one."""
    found = re.search(r"^cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.M)
    return float(found[1]) * 1e6 if found else math.nan


def profile(runner: Runner, payload: int) -> list[list[float]]:
    """For each role, the cycles of each stage."""
    with scratch_folder() as folder:
        traffic = Testpmd(RATE, f"--op write --size {MESSAGES[payload]}")
        _, ending = traffic.run(runner, lambda role: [
            *"perf record -q -N -e cpu-clock:u -F 10000 -o".split(), str(folder / role), "--"])
        packets = ending.report["runs"][0]["messages_per_second"] * MESSAGES[payload] / payload
        columns = []
        for role in ROLES:
            command = ["perf", "script", "-F", "ip,sym,dso", "-i", str(folder / role)]
            with running(command, folder / "script.log") as script:
                columns.append([share * cycles_per_second() / packets
                                for share in shares(script.output(runner.seconds)).values()])
    return columns


def cycles_by_stage(runner: Runner) -> list[list[str]]:
    columns = [column for payload in MESSAGES for column in profile(runner, payload)]
    rows = zip([*STAGES, "all"], zip(*([*column, sum(column)] for column in columns)))
    return [["cycles a packet", *(f"{size} B, {role}" for size in MESSAGES for role in ROLES)],
            *([stage, *(f"{cycles:.0f}" for cycles in row)] for stage, row in rows)]
