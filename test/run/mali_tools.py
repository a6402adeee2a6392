"""Mesa's Mali compiler and a recent lavapipe, for tests. `tools/dev test` installs both."""

import hashlib
import os
import tempfile
from pathlib import Path

import pytest
from harness import compile_to


def build_bundle(kernel, target, variant=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.weft")
        compile_to(kernel, target, *(["--variant", variant] if variant else []), "-o", path)
        return path.read_bytes()


def mali_driver():
    driver = pytest.importorskip("devkit.mali_driver", reason="needs tools/dev")
    if not driver.is_ready():
        pytest.skip("needs Mesa's Mali driver; run `tools/dev mali` once")
    return driver


def measure(kernel, gpu, variant=None):
    """The figures of a file or IR text: of one variant, or of each."""
    mali_driver()
    from devkit import mali_figures

    return mali_figures.measure(build_bundle(kernel, gpu, variant), gpu)


def recent_vulkan():
    """The prefix of a lavapipe, a validation layer and a spirv-val that are recent enough."""
    prefix = os.environ.get("WEFT_RECENT_VULKAN")
    return Path(prefix) if prefix else None


def validated_lavapipe():
    """The environment for the recent lavapipe under the validation layer; empty without them."""
    prefix = recent_vulkan()
    if not prefix:
        return {}
    (driver,) = prefix.glob("share/vulkan/icd.d/lvp*.json")
    sanitizer = os.environ.get("WEFT_SANITIZER_RUNTIME", "")
    return {
        # The only width at which lavapipe's cooperative matrices work.
        "LP_NATIVE_VECTOR_WIDTH": "256",
        "VK_DRIVER_FILES": str(driver),
        "VK_LAYER_PATH": str(prefix / "share/vulkan/explicit_layer.d"),
        # The layer needs it, and the loader passes over one that fails to load.
        "LD_PRELOAD": f"{sanitizer} {prefix}/lib/libstdc++.so.6",
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
        "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
        # The layer would skip shaders that an earlier run saw, and report a missing cache.
        "VK_KHRONOS_VALIDATION_CHECK_SHADERS_CACHING": "false",
    }


def record_of_passing(*inputs):
    """A file in the user's cache, which a slow test makes once it has passed on these bytes."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft" / "passed"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / hashlib.sha256(b"\0".join(inputs)).hexdigest()
