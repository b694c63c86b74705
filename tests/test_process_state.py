"""A library call changes nothing process-wide."""

import pytest

from tests import toy
from tests.checks import run_python

# Other packages change some of this as they are imported, so they come first. The calls are watched from inside too.
CALLS = """
import csv, logging, os, pathlib, random, signal, sys
import keras, numpy, sklearn.linear_model, tensorflow

def state():
    return {
        "descriptors": [os.fstat(each)[1:3] for each in range(3)],
        "streams": (sys.stdout, sys.stderr),
        "handlers": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        "importers": list(sys.meta_path),
        "trace": sys.gettrace(),
        "environment": dict(os.environ),
        "csv": csv.field_size_limit(),
        "logging": logging.root.manager.disable,
        "children": [each.read_text() for each in pathlib.Path("/proc/self/task").glob(f"{os.getpid()}/children")],
    }

def compare(event="open", arguments=("model.safetensors",)):
    if event == "open" and ".safetensors" in str(arguments[0]):
        changed.update(name for name, value in state().items() if value != before[name])

os.environ.pop("TF_CPP_MIN_LOG_LEVEL", None)
before, changed = state(), set()
sys.addaudithook(compare)

import albert_tf

start, rows, out = sys.argv[1:]
draws = set()
for seed in range(2):  # a call that set the seeds would be followed by the same draws each time
    random.seed(seed), numpy.random.seed(seed)
    albert_tf.finetune(rows, start=start, out=out, epochs=0.1, force=True)
    draws |= {random.random(), numpy.random.random()}
assert len(draws) == 4
albert_tf.export_model(out, out + ".tflite", quantize="none")
albert_tf.load(out + ".tflite").evaluate(rows)
albert_tf.load_keras(out)
compare()
print(sorted(changed))
"""


@pytest.mark.slow
def test_training_exporting_and_loading_leave_the_process_as_it_was(pretrained, tmp_path):
    assert run_python(CALLS, pretrained, toy.write_task("classify", tmp_path, 40), tmp_path / "run") == "[]\n"
