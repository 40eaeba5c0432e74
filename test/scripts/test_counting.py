"""The last line of scripts/test, from a real run of Meson over tests that end in every way."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

PYTEST_FOLDER = {
    "test_cases.py": """
import pytest

@pytest.fixture
def bad_teardown():
    yield
    raise RuntimeError

def test_passes(): print("not ok 9 this is only output")
def test_fails(): assert [1] == [2]
def test_skips(): pytest.skip("no such port")
def test_skips_too(): pytest.skip("no such port")
def test_fails_late(bad_teardown): pass
""",
    "test_absent.py": "import pytest; pytest.importorskip('no_such_module')",
}

PROJECT = f"""
project('counting')
sh = find_program('sh')
foreach name, script : {{
  'passes': 'echo 1..2; echo ok 1 a; echo ok 2 b',
  'crashes': 'echo 1..3; echo ok 1 a; kill -KILL $$',
  'leaks': 'echo 1..1; echo ok 1 a; exit 1',
  'hangs': 'exec sleep 60',
}}
  test(name, sh, args: ['-c', script], protocol: 'tap', timeout: name == 'hangs' ? 1 : 60)
endforeach
test('plain', sh, args: ['-c', 'true'])
test('pytest', find_program('{sys.executable}'), args: ['-m', 'pytest', '--tap'], protocol: 'tap',
     workdir: meson.current_source_dir())
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counting")
    shutil.copy(ROOT / "test/conftest.py", folder)
    for name, text in {**PYTEST_FOLDER, "meson.build": PROJECT}.items():
        (folder / name).write_text(text)
    subprocess.run(["meson", "setup", "build"], cwd=folder, check=True)
    subprocess.run(["meson", "test", "-C", "build"], cwd=folder, check=False)
    return folder / "build/meson-logs/testlog.json"


def count(log, ci):
    done = subprocess.run([sys.executable, ROOT / "scripts/count_tests.py", log], text=True,
                          env={**os.environ, "CI": ci}, capture_output=True, check=False)
    assert done.returncode == 1
    return done.stdout.splitlines()


def test_crashes_and_timeouts_fail_and_skips_give_their_reason(log):
    lines = count(log, ci="")
    assert lines[-1] == "6 passed, 6 failed, 3 skipped"
    assert "skipped: pytest: test_cases.py::test_skips, and 1 more (no such port)" in lines


def test_skips_fail_in_ci(log):
    assert count(log, ci="true")[-1] == "6 passed, 9 failed"
