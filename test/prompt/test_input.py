"""Mistakes, and scripts as people and their editors write them."""

import re
import signal
import subprocess

import pytest
from process import TIMEOUT

MISTAKES = {
    "shwo port stats all": "unknown word 'shwo': did you mean 'show port stats'?",
    "show port xstast all": "unknown word 'xstast': did you mean 'show port xstats'?",
    "cre qp a": "unknown word 'cre': did you mean 'create qp'?",
    "fault answer": "must be followed by one of: nak, rnr, credits, silence",
    "replay": "unknown word 'replay': 'help' lists the commands",
    "show weather": "unknown word 'weather': 'show' must be followed by one of: port, ",
    "expect completion q count 0": "count: give 1 or more",
    "set size 1,024": "may be one number or a list",
    "fill m hex 1 2": "is not pairs of hexadecimal digits",
    "help creat": "'creat'",
    "post write q lenght 5": "'lenght' is not an option of 'post write QP ...': did you mean",
    "post write qq": "there is no qp 'qq': did you mean 'q'?",
    "post write m": "'m' is an object of type mr, not qp",
    "post send q length": "'length' lacks its value",
    "post send q length 1 length 2": "'length' is given twice",
    "post send q offset 64k length 1": "run past the 65536 bytes of mr 'm'",
    "post send q": "cannot post send: ",
    "post write q": "knows of no MR at its peer",
    "create mr big size 64x": "size: '64x' is not a size",
    "create mr big size -1": "'-1' is not a size",
    "create qp q": "the name 'q' is taken",
    "create qp 9": "'9' is not a name",
    "create qp r type rd": "'rd' is not one of rc, uc, ud",
    "modify qp q state rts": "cannot move qp 'q' to rts: ",
    "connect qp q psn 1": "'psn' is for a connection by hand",
    "connect qp q within 50ms": "nobody listens there",
    "destroy cq c": "cq 'c' is in use",
    "fault drop tx opcode write-frist": "did you mean 'write-first'?",
    "fault drop tx nth 0": "nth: '0' is too few",
    "fault drop rx probability 2": "'2' is not a probability",
    "send frame ack rkey 1": "has no field 'rkey'",
    "send frame send-only payload 8k": "this port takes 14 to",
    "show port stats 2": "there is no port '2'",
    "show frames": "until 'capture start'",
    "capture start no/such.pcap": 'cannot create "no/such.pcap"',
    "expect counter tx_packts > 0": "did you mean 'tx_packets'?",
    "echo $nothing": "there is no variable 'nothing'",
    "echo $q.qnp": "did you mean 'qpn'?",
    'echo "open': "lacks its closing quote",
    "pear: show qp": "did you mean 'peer'?",
    "set size 1x": "'1x' is not a size",
    "stop": "there is no traffic",
    "set textbook on": "the device has QPs",
    "load missing.txt": "cannot open missing.txt",
    "\x1b[2J": "'?[2J' has a NUL or a terminal's escape code",
}


def test_a_piped_mistake_is_named_and_the_prompt_goes_on(prompt):
    start = ["create mr m", "create cq c", "create qp q cq c"]
    done = prompt.pipe("\n".join([*start, *MISTAKES, "echo alive", "quit", "echo too late"]))
    complaints = done.stderr.splitlines()
    assert len(complaints) == len(MISTAKES), done.stderr
    for number, (complaint, words) in enumerate(zip(complaints, MISTAKES.values()), len(start) + 1):
        assert complaint.startswith(f"line {number}: ")
        assert words in complaint
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "alive")


def test_what_people_type_is_taken(prompt):
    output = prompt.succeed("""
        create mr m size 1.5k access remote-read, local-write
        fill m hex 00 FF 0x17, 2a offset 1
        compare m length 5 hex 0000ff172a
        send raw 02 00 00 00 00 02 02 00 00 00 00 01 88 b5 00 00
        add neighbor 192.0.2.9 02:00:00:00:00:09
        show neighbors
        set size 64, 4k
        set rate 2 Gbps
        show config
        ? wait
        exit
        echo too late""").splitlines()
    assert re.fullmatch(r"mr m: size 1536 .* access local-write,remote-read", output[0])
    assert [line.split()[:4] for line in output[1:]] == [
        ["address", "192.0.2.9", "state", "permanent"], ["op", "send", "size", "64"],
        ["op", "send", "size", "4096"], ["wait", "TIME", "Wait", "for"]]


def test_a_file_stops_at_its_mistake_and_names_the_line(prompt):
    (prompt.folder / "inner.txt").write_bytes(b"# two\r\n\r\necho three\r\nquti\r\necho five\r\n")
    done = prompt.script("echo one\nload inner.txt\necho six", "-i")
    assert (done.returncode, done.stdout) == (1, "one\nthree\n")
    assert "inner.txt:4: unknown word 'quti': did you mean 'quit'?" in done.stderr


def test_a_script_that_loads_itself_is_refused(prompt):
    done = prompt.script("load script.txt")
    assert done.returncode == 1
    assert "nested too deeply" in done.stderr


def test_files_run_in_order_and_then_the_pipe(prompt):
    (prompt.folder / "a").write_text("let word one")
    (prompt.folder / "b").write_text("echo $word")
    assert prompt.pipe("echo two", "--cmdline-file", "a", "--cmdline-file=b").stdout == "one\ntwo\n"


PLAIN = """\
# Four ways to write a size
create mr a size 64k
create mr b size 64K  # and a comment

create mr c size 64KiB access remote_read
create mr d size 0x10000
echo $a.size $b.size $c.size $d.size $c.access
"""
FORMS = {
    "plain": PLAIN.encode(),
    "windows": b"\xef\xbb\xbf" + PLAIN.replace("\n", "\r\n").encode(),
    "old-mac": PLAIN.replace("\n", "\r").encode(),
    "utf-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "shouted-with-tabs": PLAIN.upper().replace(" ", " \t").rstrip().encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_script_means_the_same_however_it_was_saved(prompt, form):
    piped = prompt.run("-i", stdin=FORMS[form]).stdout
    for output in (prompt.succeed(FORMS[form]), piped):
        assert output.splitlines()[-1] == "65536 65536 65536 65536 remote-read"


def test_quit_ends_only_its_own_script_file_and_skips_the_prompt(prompt):
    (prompt.folder / "a").write_text("echo one\nquit\necho never")
    (prompt.folder / "b").write_text("echo two")
    done = prompt.pipe("echo never", "--cmdline-file", "a", "--cmdline-file", "b")
    assert (done.returncode, done.stdout) == (0, "one\ntwo\n")


def test_an_interrupt_ends_a_script_and_keeps_its_capture(prompt):
    (prompt.folder / "s").write_text("capture start a.pcap\nsend frame cnp\necho ready\nwait 600")
    with subprocess.Popen(prompt.command("--cmdline-file", "s"), cwd=prompt.folder, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert "s:4: interrupted" in process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 1
    assert b"\x12\xb7" in (prompt.folder / "a.pcap").read_bytes()


@pytest.mark.parametrize("options, status, words", [
    ("-i --junit no/such.xml", 1, "cannot create 'no/such.xml'"),
    ("-i --role peer", 2, "--role needs a port"),
    ("--verbs-device x --mtu 1500", 2, "--mtu is for a uroce port"),
    ("--verbs-device no-such", 1, "there is no RDMA device 'no-such'"),
    ("--cmdline-file .", 1, "cannot read it"),
])
def test_bad_options(prompt, options, status, words):
    done = prompt.run(*options.split())
    assert done.returncode == status
    assert words in done.stderr


def test_the_manual_has_every_command(prompt, request):
    manual = (request.config.rootpath.parent / "doc/prompt.md").read_text()
    listing = prompt.succeed("help")
    names = re.findall(r"^([a-z][a-z -]*[a-z])(?: [A-Z[.]|  | [a-z]+\|)", listing, re.M)
    assert len(names) > 90
    spelt = set(re.findall(r"[a-z-]+", manual))
    assert [name for name in names if not spelt.issuperset(name.split())] == []


@pytest.mark.parametrize("order", ["utf-16-le", "utf-16-be"])
def test_utf_16_keeps_every_character_and_half_of_one_is_refused(prompt, order):
    script = "\ufeffecho \u00e9\U0001d11e\necho \ud834x\n".encode(order, "surrogatepass")
    done = prompt.script(script)
    assert (done.returncode, done.stdout) == (1, "\u00e9\U0001d11e\n")
    assert "save it as UTF-8" in done.stderr
