"""Code for Mali and for discrete GPUs is right on Mesa's CPU driver, and has no races."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "run"))
from mali_tools import recent_vulkan, validated_lavapipe

pytestmark = pytest.mark.vulkan


def check_calls(env, groups):
    command = [sys.executable, Path(__file__).with_name("mali_calls.py"), *groups]
    env = env | {"VK_LOADER_DEBUG": "layer"}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Validation Error" not in result.stdout + result.stderr
    if recent_vulkan():
        assert 'Insert instance layer "VK_LAYER_KHRONOS_validation"' in result.stderr


@pytest.mark.parametrize(
    ("subgroup", "groups"),
    [
        (4, ["prefill", "decoding", "long_rows", "products"]),
        (8, ["prefill", "exported", "products", "act_order"]),
        (16, ["decoding", "long_rows", "exported_with_pages", "products"]),
    ],
    ids=["subgroups of 4", "subgroups of 8", "subgroups of 16"],
)
def test_operators(subgroup, groups):
    env = os.environ | validated_lavapipe()
    if subgroup == 16:
        # Lavapipe 26.2 aborts on comparisons of 64 bits in 16 lanes, so the system's takes those.
        env.pop("VK_DRIVER_FILES", None)
    env |= {"WEFT_VULKAN_TARGET": "mali-g610", "LP_NATIVE_VECTOR_WIDTH": str(32 * subgroup)}
    check_calls(env, groups)


@pytest.mark.skipif(not recent_vulkan(), reason="needs a lavapipe with cooperative matrices")
def test_the_schedule_of_a_discrete_gpu():
    env = os.environ | validated_lavapipe() | {"WEFT_VULKAN_DISCRETE": "1"}
    check_calls(env, ["decoding", "rows", "products"])
