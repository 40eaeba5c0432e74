import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from rig import Rig


@pytest.fixture
def rigs(build_dir):
    """Of this tree and of the last release, with one folder for their link."""
    builds = {"new": build_dir, "old": Path(os.environ["UROCE_RELEASE_BUILD"])}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        yield {age: Rig(build / "app/testpmd/uroce-testpmd", Path(folder), cleanup)
               for age, build in builds.items()}
