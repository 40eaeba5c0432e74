import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("rig")


@pytest.fixture
def rig(build_dir):
    from rig import Rig

    # Not tmp_path, which may be too long for the name of a socket.
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        yield Rig(build_dir / "app/testpmd/uroce-testpmd", Path(folder), cleanup)
