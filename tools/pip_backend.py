"""Lets pip install a checkout or a git URL, by way of `./dev dist`."""

import shutil
import subprocess
from pathlib import Path


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    try:
        subprocess.run(["./dev", "dist"], check=True)
    finally:
        # pip deletes its copy of the tree, and Bazel's server and outputs for that would stay.
        if Path.cwd().parent.name.startswith("pip-") or Path.cwd().name.startswith("pip-"):
            subprocess.run(["./dev", "bazel", "clean", "--expunge"], check=False)
    (wheel,) = Path("dist").glob("*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name
