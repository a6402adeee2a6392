import graphlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.skipif(not shutil.which("ruff"), reason="needs ruff")
def test_the_package_has_no_import_cycle():
    """ruff's graph includes imports inside functions and those for type checkers."""
    command = ["ruff", "analyze", "graph", "--quiet", "python/weft"]
    imports = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert "python/weft/ops/torch/_rows.py" in imports["python/weft/ops/_rows.py"]
    graphlib.TopologicalSorter(imports).prepare()
