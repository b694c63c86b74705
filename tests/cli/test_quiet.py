import os
import subprocess
import sys

import pytest

from tests.checks import ROOT

NOISY = """
import logging, os, sys
from albert_tf.cli.printing import hide_library_logs
hide_library_logs()
os.write(2, b"native ")
logging.warning("logged")
sys.exit("ours")
"""


@pytest.mark.parametrize(("level", "shown"), [("3", "ours\n"), ("0", "native WARNING:root:logged\nours\n")])
def test_libraries_logs_are_hidden_unless_asked_for(level, shown):
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": level}
    done = subprocess.run([sys.executable, "-c", NOISY], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.stderr == shown
