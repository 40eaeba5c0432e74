"""`meson install`, with no trace in the build directory."""

import tempfile
from pathlib import Path

from process import run


def install(build_dir: Path, root: Path, *options: str) -> None:
    """Meson would overwrite its log of the user's own installation, which `uninstall` needs."""
    with tempfile.TemporaryDirectory() as folder:
        for entry in build_dir.iterdir():
            if entry.name != "meson-logs":
                Path(folder, entry.name).symlink_to(entry)
        Path(folder, "meson-logs").mkdir()
        run("meson", "install", "-C", folder, "--no-rebuild", "--destdir", root, *options)
