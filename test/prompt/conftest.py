import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from process import TIMEOUT

HERE = Path(__file__).parent
# A worker lcore, even on a machine of one CPU.
LCORES = f"--lcores=(0,1)@({','.join(map(str, os.sched_getaffinity(0)))})"


@dataclass
class Prompt:
    program: Path
    folder: Path

    def command(self, *options):
        return [str(word) for word in (self.program, *options)]

    def memif(self, end):
        """The arguments of the tester or the peer, which must be ready first."""
        role, host = ("client", 1) if end == "tester" else ("server", 2)
        port = f"--vdev=net_memif0,role={role},socket=prompt-{os.getpid()}"
        peer = ["--peer", "192.0.2.2"] if end == "tester" else []
        return [port, "--", "--ip", f"192.0.2.{host}/24", *peer]

    def run(self, *options, stdin=b""):
        done = subprocess.run(self.command(*options), input=stdin, capture_output=True,
                              cwd=self.folder, timeout=TIMEOUT, check=False)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def pipe(self, lines, *options):
        return self.run("-i", *options, stdin=lines.encode())

    def script(self, contents, *options):
        data = contents if isinstance(contents, bytes) else contents.encode()
        (self.folder / "script.txt").write_bytes(data)
        return self.run("--cmdline-file", "script.txt", *options)

    def succeed(self, contents, *options):
        done = self.script(contents, *options)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout

    def connected(self, contents, *options):
        """Runs the lines once both ends have a region m and a connected QP q. Neither sends
        probes, whose number would depend on the machine's load."""
        start = f'load "{HERE}/scripts/common/connected.txt"\n'
        return self.succeed(start + contents, "--textbook", *options)


@pytest.fixture
def prompt(build_dir, tmp_path):
    return Prompt(build_dir / "app/testpmd/uroce-testpmd", tmp_path)
