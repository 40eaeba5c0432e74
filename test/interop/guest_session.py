"""The guest of a pytest session."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pytest

from guest import Guest, why_no_guest


@contextmanager
def session_guest(**options: Any) -> Iterator[Guest]:
    """Skips the tests if no guest can boot."""
    if reason := why_no_guest():
        pytest.skip(reason)
    # A time limit's SIGTERM then unwinds the fixtures, as an interrupt does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as cleanup:
        yield Guest(cleanup, **options)
