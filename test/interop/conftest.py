from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("guest")


@pytest.fixture(scope="session")
def guest():
    """One guest serves the whole folder, so a test leaves it as it found it."""
    from guest import Guest, why_no_guest

    if reason := why_no_guest():
        pytest.skip(reason)
    with ExitStack() as cleanup:
        yield Guest(cleanup)
