"""What `tools/dev` installs leaves the rest of the machine as it was."""

import json

import pytest

recent_vulkan = pytest.importorskip("devkit.recent_vulkan", reason="needs tools/dev")


@pytest.mark.parametrize("library", ["libVkLayer_a.so", "/elsewhere/lib/libVkLayer_a.so"])
def test_pinning_a_layer_leaves_the_package_cache_alone(library, tmp_path):
    original = json.dumps({"layer": {"name": "a", "library_path": library}})
    cached, installed = tmp_path / "cached.json", tmp_path / "installed.json"
    cached.write_text(original)
    installed.hardlink_to(cached)
    recent_vulkan.pin_layer(installed)
    pinned = str(recent_vulkan.PREFIX / "lib" / "libVkLayer_a.so")
    assert json.loads(installed.read_text()) == {"layer": {"name": "a", "library_path": pinned}}
    assert cached.read_text() == original
