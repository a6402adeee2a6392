"""Lavapipe, the validation layer and spirv-val from conda-forge.

Debian 12's are too old for cooperative matrices.
"""

import shutil
from pathlib import Path

from .workspace import cache_folder, fill_once, run, say

PACKAGES = ["mesa-lavapipe>=26.2", "spirv-tools>=2026", "vulkan-validation-layers>=1.4"]
FOLDER = cache_folder("vulkan", *PACKAGES)
PREFIX = FOLDER / "prefix"


def install() -> None:
    def create(folder: Path) -> None:
        # The files name their prefix, which is not where they are first put.
        places = ["--prefix", str(folder / PREFIX.name), "--relocate-prefix", str(PREFIX)]
        channel = ["--override-channels", "--channel", "conda-forge"]
        run("micromamba", "create", "--yes", "--quiet", *places, *channel, *PACKAGES)
        # By its bare name the loader would find the system's layer.
        for manifest in folder.glob("*/share/vulkan/explicit_layer.d/*.json"):
            library = "libVkLayer_"
            manifest.write_text(manifest.read_text().replace(library, f"{PREFIX}/lib/{library}"))

    if FOLDER.exists() or shutil.which("micromamba"):
        fill_once(FOLDER, "a recent lavapipe", create)
    else:
        say("micromamba is not on PATH, so the tests of cooperative matrices will be skipped")
