"""The examples on the pages about the kernel language and the operators."""

import runpy

import pytest
from kernels import ROOT
from test_launch import python_blocks


@pytest.mark.parametrize("page", ["language.md", "ops.md"])
def test_a_page_runs(page, tmp_path):
    blocks = python_blocks(ROOT / "docs" / page)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks))
    runpy.run_path(str(tmp_path / "page.py"))
