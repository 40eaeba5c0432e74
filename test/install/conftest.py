import pytest
from installation import install


@pytest.fixture(scope="session")
def prefix(build_dir, tmp_path_factory):
    """What `meson install` gives, away from where it was meant to go."""
    root = tmp_path_factory.mktemp("installed")
    install(build_dir, root)
    (tool,) = root.rglob("uroce-run")
    return tool.parents[1]


@pytest.fixture(scope="session")
def libdir(prefix):
    (package,) = prefix.rglob("uroce.pc")
    return package.parents[1]
