"""What tests need to know when they run under `tools/dev sanitize`."""

import os

import pytest

# A program that loads instrumented libraries must be built with these. Empty in an ordinary run.
FLAGS = os.environ.get("WEFT_SANITIZER_FLAGS", "").split()
# For the time limits that guard against a hang.
SLOWDOWN = 5 if FLAGS else 1

measures_memory = pytest.mark.skipif(bool(FLAGS), reason="the sanitizer holds on to freed memory")
