"""The prompt on a real terminal."""

import os
import signal
import termios
from contextlib import contextmanager

import pexpect
import pytest
from process import TIMEOUT

PROMPT = "uroce> "
UP, LEFT, HOME, DELETE = "\x1b[A", "\x1b[D", "\x01", "\x1b[3~"


@contextmanager
def on_terminal(prompt, *arguments):
    environment = {**os.environ, "TERM": "xterm", "LC_ALL": "C.UTF-8", "HOME": str(prompt.folder)}
    with pexpect.spawn(str(prompt.program), [*arguments, "-i"], env=environment, encoding="utf-8",
                       cwd=prompt.folder, timeout=TIMEOUT, dimensions=(50, 200)) as child:
        child.delaybeforesend = None
        child.expect_exact(PROMPT)
        yield child


@pytest.fixture
def terminal(prompt):
    with on_terminal(prompt, "--") as child:
        yield child


def enter(terminal, keys):
    """Returns what the line printed."""
    terminal.send(keys + "\r")
    terminal.expect_exact("\n")
    terminal.expect_exact(PROMPT)
    return terminal.before.replace("\r", "").strip()


def test_editing_and_history(terminal):
    assert enter(terminal, f"xcho wrld{LEFT * 3}o{HOME}{DELETE}e") == "world"
    assert enter(terminal, "echo é wrong\x17rightt\x7f") == "é right"
    assert enter(terminal, UP * 2) == "world"
    assert enter(terminal, UP + " again") == "world again"


def test_completion_knows_commands_options_values_and_objects(terminal):
    enter(terminal, "cr\tq\tpinger ty\tud")
    assert "type ud" in " ".join(enter(terminal, "SH\tq\tp\t").split())
    assert enter(terminal, "pee\texpect cou\ttx_rc_write_only_p\t== 0") == ""
    terminal.send("show port \t")
    terminal.expect_exact("info  stats  xstats")
    terminal.expect_exact(PROMPT + "show port ")
    assert "Details of port 1" in enter(terminal, "i\t1")


def test_file_names_complete(prompt, terminal):
    (prompt.folder / "Tests").mkdir()
    (prompt.folder / "Tests/first one.txt").write_text("echo loaded")
    assert enter(terminal, "load Te\tf\tkee\t") == "loaded"


def test_a_mistake_leaves_it_running_and_help_helps(terminal):
    assert enter(terminal, "strat") == "unknown word 'strat': did you mean 'start'?"
    assert "fault drop rx|tx" in enter(terminal, "help")
    assert "probability P" in enter(terminal, "help fault drop")
    terminal.sendline("quit")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


def test_the_port_answers_while_nobody_types(prompt):
    (prompt.folder / "s").write_text("""
        create mr m
        create qp q
        connect qp q
        post read q length 5
        expect completion q
        compare m text typed""")
    with on_terminal(prompt, *prompt.memif("peer")) as terminal:
        for line in ["create mr m", "fill m text typed", "create qp q", "accept qp q"]:
            enter(terminal, line)
        done = prompt.run(*prompt.memif("tester"), "--cmdline-file", "s")
        assert (done.returncode, done.stderr) == (0, "")


def test_ctrl_c_drops_a_line_or_ends_a_wait_and_ctrl_d_leaves(terminal):
    terminal.send("quit")
    terminal.expect_exact("quit")
    terminal.sendintr()
    terminal.expect_exact(PROMPT)
    terminal.send("wait 600\r")
    terminal.expect_exact("\n")
    terminal.sendintr()
    terminal.expect_exact("interrupted")
    terminal.expect_exact(PROMPT)
    assert enter(terminal, "echo alive") == "alive"
    terminal.send("\x04")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


def test_termination_restores_the_terminal(terminal):
    def echoes():
        return bool(termios.tcgetattr(terminal.child_fd)[3] & termios.ECHO)

    terminal.send("x")
    terminal.expect_exact("x")
    assert not echoes()
    terminal.kill(signal.SIGTERM)
    terminal.expect(pexpect.EOF)
    assert echoes()
