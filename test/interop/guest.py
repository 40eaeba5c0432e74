"""A QEMU guest with Linux's Soft-RoCE, and the switch that it is plugged into.

The guest sees this machine's files, so it runs the same programs. What it writes stays its own,
except under `Guest.shared`. Its device is rxe0, whose GID 1 is GUEST.
"""

import itertools
import os
import shlex
import shutil
import signal
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from netns import Namespace, veth, why_no_namespaces
from process import TIMEOUT, Process, wait_until

# agent.sh gives the guest its addresses and routes.
GUEST, GUEST6 = "192.0.2.2", "2001:db8::2"
HOST, HOST6 = "192.0.2.1", "2001:db8::1"
VLAN = 100
VLAN_GUEST, VLAN_GUEST6 = "198.51.100.2", "2001:db8:100::2"
VLAN_HOST, VLAN_HOST6 = "198.51.100.1", "2001:db8:100::1"
ROUTER, ROUTER6 = "192.0.2.254", "2001:db8::fe"
FAR_HOST, FAR_HOST6 = "203.0.113.1", "2001:db8:200::1"
FAR_ROUTER, FAR_ROUTER6 = "203.0.113.254", "2001:db8:200::fe"
LINK_MTU = 9000

QEMU = "qemu-system-x86_64"
IMAGE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "uroce/guest"
# Emulation is slow, and much slower on a loaded machine.
GUEST_TIMEOUT = 4 * TIMEOUT


@dataclass(frozen=True)
class Nic:
    model: str
    options: str = ""
    queues: int = 1
    # SR-IOV needs a PCI Express bus of its own, which only a guest with an IOMMU has.
    is_behind_bridge: bool = False


# Beside eth0 the guest has these by default, for DPDK to drive.
SPARE_NICS = {model: Nic(model) for model in ("e1000", "virtio-net-pci")}
FIRST_SLOT = 0x10


def why_no_guest() -> str:
    """A reason to skip a test that needs the guest, or "" if it can boot."""
    if reason := why_no_namespaces():
        return reason
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        return "the guest's taps need access to /dev/net/tun"
    if not shutil.which(QEMU) or not (IMAGE / "vmlinuz").exists():
        return "QEMU or the guest's kernel is missing; run scripts/guest-image"
    return ""


class GuestProcess(Process):
    """A program in the guest. A signal goes to its children too."""

    def __init__(self, guest: "Guest", job: Path, command: tuple[object, ...], stdin: str) -> None:
        self.command = [str(word) for word in command]
        self._guest = guest
        self._job = job
        job.with_suffix(".command").write_text("".join(f"{word}\0" for word in self.command))
        job.with_suffix(".stdin").write_text(stdin)
        for suffix in (".stdout", ".stderr", ".pid", ".status"):
            job.with_suffix(suffix).touch()
        guest.order("run", job.name)

    def __exit__(self, *failure: object) -> None:
        if any(failure):
            print(self)
        if self.running:
            self.signal(signal.SIGKILL)
            self.wait()

    def __str__(self) -> str:
        command = shlex.join(self.command)
        output = f"{self.stdout}{self.stderr}{self._guest.console}"
        return f"in the guest: {command}\nstatus: {self._read('.status').strip()}\n{output}"

    @property
    def pid(self) -> int:
        wait_until(lambda: self._read(".pid") or not self.running, self.__str__, GUEST_TIMEOUT)
        assert self._read(".pid"), f"never started: {self}"
        return int(self._read(".pid"))

    @property
    def stdout(self) -> str:
        return self._read(".stdout")

    @property
    def stderr(self) -> str:
        return self._read(".stderr")

    @property
    def running(self) -> bool:
        return self._guest.running and not self._read(".status")

    def wait_for(self, text: str, timeout: float = GUEST_TIMEOUT) -> None:
        super().wait_for(text, timeout)

    def signal(self, number: int = signal.SIGINT) -> None:
        if self.pid:
            self._guest.order("signal", self._job.name, int(number))

    def wait(self, timeout: float = GUEST_TIMEOUT) -> int:
        wait_until(lambda: not self.running, lambda: f"still running: {self}", timeout)
        assert self._guest.running, f"the guest has stopped: {self}"
        status = int(self._read(".status"))
        # The shell's way to report a signal.
        return 128 - status if 128 < status <= 128 + signal.SIGRTMAX else status

    def succeed(self, timeout: float = GUEST_TIMEOUT) -> str:
        return super().succeed(timeout)

    def fail(self, timeout: float = GUEST_TIMEOUT) -> str:
        return super().fail(timeout)

    def _read(self, suffix: str) -> str:
        return self._job.with_suffix(suffix).read_text(errors="replace")


class Guest:
    """Boots at once, and is gone when `cleanup` closes or this process dies."""

    def __init__(
        self,
        cleanup: ExitStack,
        cpus: int = 1,
        nics: Sequence[Nic] = tuple(SPARE_NICS.values()),
        iommu: bool = False,
    ) -> None:
        self._cleanup = cleanup
        self._nics = [Nic("virtio-net-pci"), *nics]
        self._numbers = itertools.count()
        # A folder that both sides can write, at the same path.
        self.shared = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="guest-")))
        (self.shared / "jobs").mkdir()
        shutil.copy(Path(__file__).with_name("agent.sh"), self.shared)
        self.switch = cleanup.enter_context(Namespace(ipv6=False))
        self.switch.ip("link add name br0 up type bridge mcast_snooping 0")

        listeners = [self._listen(name) for name in ("agent", "line", "line2", "monitor")]
        qemu = Process(*self.switch.enter, QEMU, "-smp", cpus, *self._arguments(iommu))
        self._qemu = cleanup.enter_context(qemu)
        # Each line is for one program at a time. The guest's ends are /dev/line and /dev/line2.
        self._agent, self.line, self.second_line, self._monitor = map(self._accept, listeners)
        assert "rxe0" in self.run("ls", "/sys/class/infiniband"), self.console

    @property
    def running(self) -> bool:
        return self._qemu.running

    @property
    def console(self) -> str:
        return self._qemu.stdout + self._qemu.stderr

    def start(self, *command: object, stdin: str = "") -> GuestProcess:
        """Starts a program, which is killed on leaving a `with`."""
        return GuestProcess(self, self.shared / f"jobs/{next(self._numbers)}", command, stdin)

    def run(self, *command: object, stdin: str = "") -> str:
        """Runs a program that must succeed, and returns its standard output."""
        with self.start(*command, stdin=stdin) as process:
            return process.succeed()

    def shell(self, script: str) -> str:
        return self.run("sh", "-ec", script)

    def listens_by_cm(self, port: int) -> bool:
        return f":{port} " in self.run("rdma", "resource", "show", "cm_id", "state", "LISTEN")

    def order(self, *words: object) -> None:
        self._agent.sendall(" ".join(map(str, words)).encode() + b"\n")

    def monitor(self, command: str) -> None:
        """Gives QEMU a command, and does not wait for it."""
        self._monitor.sendall(f"{command}\n".encode())

    def pci_address(self, nic: Nic) -> str:
        slot = FIRST_SLOT + self._nics.index(nic, 1)
        return "0000:01:00.0" if nic.is_behind_bridge else f"0000:00:{slot:02x}.0"

    def bind(self, address: str, driver: str) -> None:
        device = f"/sys/bus/pci/devices/{address}"
        self.shell(f"""
            if [ -e {device}/driver ]; then echo {address} >{device}/driver/unbind; fi
            echo {driver} >{device}/driver_override
            echo {address} >/sys/bus/pci/drivers_probe
        """)

    @contextmanager
    def neighbour(self, *addresses: str, mtu: int = LINK_MTU) -> Iterator[Namespace]:
        """A new host whose eth0 is on the switch. With no addresses, its kernel stays silent."""
        cable = f"cable{next(self._numbers)}"
        with Namespace(ipv6=bool(addresses)) as host:
            veth(self.switch, cable, host, "eth0", mtu)
            self.switch.ip(f"link set dev {cable} master br0")
            for address in addresses:
                host.ip(f"address add {address} dev eth0")
            # An earlier host had the same addresses and another MAC.
            self.run("ip", "neighbour", "flush", "all")
            try:
                yield host
            finally:
                self.switch.ip(f"link delete dev {cable}")

    @contextmanager
    def huge_pages(self) -> Iterator[None]:
        """512 MiB of them, at /dev/hugepages."""
        self.shell("echo 256 >/proc/sys/vm/nr_hugepages")
        try:
            yield
        finally:
            self.shell("rm -f /dev/hugepages/*; echo 0 >/proc/sys/vm/nr_hugepages")

    def _listen(self, name: str) -> socket.socket:
        listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(self.shared / name))
        listener.listen()
        listener.settimeout(TIMEOUT)
        return listener

    def _accept(self, listener: socket.socket) -> socket.socket:
        try:
            return self._cleanup.enter_context(listener.accept()[0])
        except TimeoutError:
            raise TimeoutError(f"QEMU did not start: {self._qemu}") from None

    def _nic(self, number: int, nic: Nic) -> list[str]:
        tap = f"tap{number}"
        # Only virtio's queues are those of its tap.
        tap_queues = nic.queues if nic.model == "virtio-net-pci" else 1
        self.switch.ip(f"tuntap add dev {tap} mode tap {'multi_queue' * (tap_queues > 1)}")
        # The queue holds whatever the slow guest has not taken yet, so nothing is lost by chance.
        self.switch.ip(f"link set dev {tap} mtu {LINK_MTU} txqueuelen 16384 master br0 up")
        backend = f"tap,id={tap},ifname={tap},script=no,downscript=no,vnet_hdr=off"
        place, bridge = f"addr={FIRST_SLOT + number:#x}", []
        if nic.is_behind_bridge:
            place, bridge = "bus=bridge", ["-device", f"pcie-root-port,id=bridge,{place}"]
        device = f"{nic.model},netdev={tap},{place},mac=02:00:00:00:{number:02}:02,romfile="
        return [
            *bridge,
            *("-netdev", f"{backend},queues={tap_queues}"),
            *("-device", f"{device},{nic.options}".rstrip(",")),
        ]

    def _arguments(self, iommu: bool) -> list[str]:
        kernel = "console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off no_timer_check"
        machine = []
        if iommu:
            kernel += " intel_iommu=on iommu=pt"
            machine = "-machine q35 -device intel-iommu,intremap=on,caching-mode=on".split()
        arguments = [
            *machine,
            *"-accel tcg -cpu max -m 2048 -nodefaults -display none -no-reboot".split(),
            *"-serial stdio -device virtio-serial".split(),
            *("-kernel", f"{IMAGE}/vmlinuz", "-initrd", f"{IMAGE}/initramfs.cpio"),
            *("-append", f"{kernel} shared={self.shared} main=agent.sh"),
            "-virtfs",
            "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            *("-virtfs", f"local,path={self.shared},mount_tag=shared,security_model=none"),
        ]
        arguments += ["-monitor", f"unix:{self.shared}/monitor"]
        for name in ("agent", "line", "line2"):
            arguments += ["-chardev", f"socket,id={name},path={self.shared}/{name}"]
            arguments += ["-device", f"virtserialport,chardev={name},name={name}"]
        for number, nic in enumerate(self._nics):
            arguments += self._nic(number, nic)
        return arguments
