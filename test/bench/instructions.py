"""Instructions for a 64-byte message, by callgrind. They count both ends and the program."""

import re
import shutil
from dataclasses import dataclass

from cases import Case, Group, Metric, figure
from runner import Runner, Skipped, running, scratch_folder

INSTRUCTIONS = Metric("a message", lower_is_better=True)
MESSAGES = 8192


@dataclass(frozen=True)
class Count:
    work: str
    keeps_polling: bool

    def __call__(self, runner: Runner) -> float:
        if not shutil.which("valgrind"):
            raise Skipped("valgrind is not installed")
        with scratch_folder() as folder:
            profile = folder / "profile"
            command = ["valgrind", "--tool=callgrind", "--toggle-collect=*measured*",
                       f"--callgrind-out-file={profile}",
                       str(runner.build / "test/bench/bench-instructions"), self.work,
                       str(MESSAGES), *["keeps-polling"] * self.keeps_polling]
            with running(command, folder / "log") as program:
                program.output(runner.seconds)
            total, = re.findall(r"^totals: (\d+)", profile.read_text(), re.MULTILINE)
            return int(total) / MESSAGES


BY_CALLGRIND = Group("instructions", "without KEEPS_POLLING", [
    Case(f"instructions-{work}", INSTRUCTIONS, Count(work, True), Count(work, False), figure(goal))
    for work, goal in (("write", 700), ("srq", 1300), ("ping-pong", 2000))
], rounds=1)
