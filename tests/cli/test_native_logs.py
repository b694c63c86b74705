import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.checks import ROOT


def run(body, folder):
    code = (
        f"import os, sys\nfrom albert_tf.core.native_logs import native_logs_kept_aside as aside\nwith aside(): {body}"
    )
    environment = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    environment["TMPDIR"] = str(folder)
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True)


def test_native_lines_are_hidden_and_pythons_are_not(tmp_path):
    done = run("os.write(2, b'native'); print('ours', file=sys.stderr)", tmp_path)
    assert done.stderr == "ours\n" and not list(tmp_path.iterdir())


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 9)", "1 / 0"])
def test_a_crash_names_the_log(tmp_path, end):
    done = run(f"os.write(2, b'no driver'); {end}", tmp_path)
    assert done.returncode and Path(re.search(r"messages are in (\S+)", done.stderr)[1]).read_text() == "no driver"
