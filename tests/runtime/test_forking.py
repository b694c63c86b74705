import pytest

from tests.checks import run_python

FORK = """
import multiprocessing, sys
import albert_tf
model = albert_tf.load(sys.argv[1])
def work():
    for call in (lambda: model, lambda: albert_tf.load(sys.argv[1])):
        try:
            print(call().predict("Anna saw a great film.")["label"], flush=True)
        except albert_tf.AlbertError as error:
            print(error, flush=True)
worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
worker.start()
worker.join(30)
worker.kill()
"""


@pytest.mark.slow
@pytest.mark.parametrize("format", [None, "savedmodel", "tflite"])
def test_a_forked_worker_answers_or_is_told_what_to_do(trained, exported, format):
    lines = run_python(FORK, exported("classify", format) if format else trained("classify")).splitlines()
    expected = "pos" if format == "tflite" else "load the model in each worker"
    assert len(lines) == 2 and all(expected in line for line in lines)
