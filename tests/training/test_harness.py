"""Stopping, resuming and splitting a run must not change its weights."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import albert_tf
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import Corpus
from albert_tf.modeling.objectives import Pretraining
from albert_tf.options.shared import Execution
from albert_tf.training.execution import Devices
from albert_tf.training.optimizers import AlbertOptimizer
from albert_tf.training.run import Run
from albert_tf.training.step import Trainer
from benchmarks.batches import pretraining_batch
from tests import toy
from tests.checks import ROOT, batch_at, random_model, weight_gap

SETTINGS = {"architecture": toy.MICRO, "steps": 10, "batch_size": 8, "length": 32, "held_out_pairs": 20}
DROPPING = {**SETTINGS, "architecture": {**toy.MICRO, "hidden_dropout_prob": 0.1}, "checkpoint_every": 3}

# Runs `pretrain` with two logical CPUs or one, and can signal itself at a step or within a checkpoint's write.
CHILD = """
import json, os, signal, sys
import tensorflow as tf
options = json.loads(sys.argv[1])
if options.get("strategy") == "mirrored":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import albert_tf
from albert_tf.training import progress
at, number, writes = options.pop("at", None), options.pop("signal", 9), []
def show(self, step, *_):
    if step == at:
        os.kill(os.getpid(), number)
def sync(descriptor):
    writes.append(os.fstat(descriptor).st_size > 100_000)
    if at == "write" and sum(writes) == 2:
        os.ftruncate(descriptor, 50_000)
        os.kill(os.getpid(), 9)
progress.Progress.step, os.fsync = show, sync
from albert_tf.core.stopping import unwind_on_signals
with unwind_on_signals():
    print(json.dumps(getattr(albert_tf, options.pop("command", "pretrain"))(**options)))
"""


def start(corpus, out, env=None, **options):
    arguments = json.dumps({"train" if "command" in options else "corpus": corpus, "out": out, **options}, default=str)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", CHILD, arguments], cwd=ROOT, env=os.environ | (env or {}), **pipes)


def finish(process):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, err[-3000:]
    return json.loads(out.splitlines()[-1]), err


def two_configs():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, other)]}
    return [{"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}})} for i in (0, 1)]


def two_workers(corpus, out, **second):
    configs, settings = two_configs(), {**SETTINGS, "checkpoint_every": 3}
    return [start(corpus, out, configs[0], **settings), start(corpus, out, configs[1], **settings, **second)]


@pytest.fixture(scope="module")
def unbroken(corpus, made_once):
    return made_once("unbroken", lambda out: albert_tf.pretrain(corpus, out=out, **SETTINGS))


@pytest.mark.slow
def test_a_run_killed_between_steps_and_within_a_checkpoint_ends_with_the_same_weights(corpus, tmp_path, capsys):
    albert_tf.pretrain(corpus, out=tmp_path / "whole", **DROPPING)
    for at in (5, "write"):  # after the checkpoint of step 3, and then within that of step 9
        process = start(corpus, tmp_path / "broken", at=at, **DROPPING)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    assert (tmp_path / "broken/.checkpoint.partial/checkpoint.safetensors.partial").stat().st_size == 50_000
    albert_tf.pretrain(corpus, out=tmp_path / "broken", **DROPPING)
    assert not list((tmp_path / "broken").rglob("*.partial"))
    assert "resuming from step 6" in capsys.readouterr().err
    assert weight_gap(tmp_path / "whole", tmp_path / "broken") == 0


@pytest.mark.parametrize("options", [{"accumulate": 4}, {"xla": True, "accumulate": 2, "recompute": True}], ids=str)
@pytest.mark.slow
def test_accumulation_xla_and_recomputing_give_the_same_weights(corpus, unbroken, tmp_path, options):
    albert_tf.pretrain(corpus, out=tmp_path, **SETTINGS, **options)
    assert weight_gap(unbroken, tmp_path) < 1e-5


@pytest.mark.slow
def test_two_mirrored_devices_give_the_same_weights(corpus, unbroken, tmp_path):
    assert "2 x CPU" in finish(start(corpus, tmp_path, strategy="mirrored", **SETTINGS))[1]
    assert weight_gap(unbroken, tmp_path) < 1e-5


@pytest.mark.slow
def test_sigterm_saves_and_the_run_goes_on_with_fewer_replicas(corpus, unbroken, tmp_path):
    result, _ = finish(start(corpus, tmp_path, strategy="mirrored", at=4, signal=signal.SIGTERM, **SETTINGS))
    assert (result["interrupted"], result["steps"]) == (True, 5)
    assert albert_tf.pretrain(corpus, out=tmp_path, **SETTINGS)["finished"]
    assert weight_gap(unbroken, tmp_path) < 1e-5


@pytest.mark.slow
def test_two_workers_give_the_same_weights_and_a_killed_one_costs_one_interval(corpus, unbroken, tmp_path):
    chief, other = two_workers(corpus, tmp_path, at=8)
    log = other.communicate(timeout=240)[1]
    chief.kill()  # as a scheduler does
    assert other.returncode == -signal.SIGKILL, log[-3000:] + chief.communicate()[1][-3000:]
    chief.communicate()
    logs = [finish(worker)[1] for worker in two_workers(corpus, tmp_path)]
    assert all("2 x CPU" in log and "resuming from step 6" in log for log in logs)
    assert weight_gap(unbroken, tmp_path) < 1e-5


def test_the_whole_step_compiles_with_static_shapes(corpus):
    text = Corpus(corpus)
    model = random_model(dtype="mixed_bfloat16", vocab_size=len(text.tokenizer), hidden_dropout_prob=0.1)
    trainer = Trainer(Pretraining(model), AlbertOptimizer(1e-3, lamb=True), Devices(Execution()), 0)
    trainer.make_train_function()
    step = tf.function(trainer.train_step, jit_compile=True, autograph=False)
    batch = {
        name: tf.constant(x) for name, x in batch_at(PretrainingBatches(text.train, text.tokenizer, 4, 32), 0).items()
    }
    program = step.experimental_get_compiler_ir(batch, tf.constant(1.0), tf.constant(0.0))("hlo")
    assert "bf16[" in program
    assert not [mark for mark in ("<=", "dimension-size", "outfeed", "infeed", "is_host_transfer") if mark in program]


@pytest.mark.slow
def test_float16_trains_with_loss_scaling(corpus, unbroken, tmp_path):
    expected = json.loads((unbroken / "run.json").read_text())["result"]["mlm_loss"]
    result = albert_tf.pretrain(corpus, out=tmp_path, precision="float16", **SETTINGS)
    assert result["mlm_loss"] == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(corpus, unbroken, tmp_path, monkeypatch):
    save = Run.save_checkpoint

    def save_and_spoil(run, arrays, state):
        save(run, arrays, state)
        spoilt.assign(spoilt * float("nan"))

    def remember(model):
        nonlocal spoilt
        spoilt = model.words.bias
        return Pretraining(model)

    spoilt = None
    monkeypatch.setattr(Run, "save_checkpoint", save_and_spoil)
    monkeypatch.setattr("albert_tf.pretraining.command.Pretraining", remember)
    with pytest.raises(albert_tf.AlbertError, match=r"not finite at step 5 \(the checkpoint of step 4 is kept"):
        albert_tf.pretrain(corpus, out=tmp_path, checkpoint_every=4, **SETTINGS)
    monkeypatch.undo()
    albert_tf.pretrain(corpus, out=tmp_path, **SETTINGS)
    assert weight_gap(unbroken, tmp_path) == 0


@pytest.mark.slow
def test_an_overflow_in_float16_halves_the_loss_scale_and_skips_the_whole_update(corpus):
    text = Corpus(corpus)
    model = random_model(dtype="mixed_float16", vocab_size=len(text.tokenizer), num_hidden_layers=1)
    trainer = Trainer(Pretraining(model), AlbertOptimizer(1e-3), Devices(Execution()), 0)
    trainer.make_train_function()
    batches = iter(
        tf.data.Dataset.from_tensors(batch_at(PretrainingBatches(text.train, text.tokenizer, 4, 32), 0)).repeat()
    )

    def is_finite_step():
        trainer.train_function(batches)
        return trainer.read_logs()[0]["finite"]

    def weights_and_moments():
        return [x.numpy() for x in (*model.trainable_weights, *trainer.optimizer.means, *trainer.optimizer.squares)]

    trainer.set_loss_scale(1.0, 0)
    assert is_finite_step()  # which gives the moments something to decay
    trainer.set_loss_scale(2.0**30, 0)
    before, overflows = weights_and_moments(), 0
    while not is_finite_step() and overflows < 30:
        overflows += 1
        assert all(map(np.array_equal, before, weights_and_moments()))
    assert 5 < overflows < 30 and trainer.loss_scale == 2.0 ** (30 - overflows)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())
    assert not all(map(np.array_equal, before, weights_and_moments()))


@pytest.mark.parametrize("xla", [None, False])
def test_no_xla_compiles_nothing(corpus, xla):
    text = Corpus(corpus)
    model = random_model(vocab_size=len(text.tokenizer), num_hidden_layers=1)
    trainer = Trainer(Pretraining(model), AlbertOptimizer(1e-3), Devices(Execution(xla=xla)), 0)
    trainer.make_train_function()
    batch = {name: tf.constant(x) for name, x in pretraining_batch(2, 8, 50).items()}
    step = tf.function(trainer.train_step, autograph=False).get_concrete_function(batch, 1.0, 0.0)
    calls = [op.node_def.attr for op in step.graph.get_operations() if "PartitionedCall" in op.type]
    assert any(attributes["_XlaMustCompile"].b for attributes in calls) == (xla is None)


@pytest.mark.slow
def test_an_accelerator_is_waited_for_only_now_and_then(corpus, unbroken, tmp_path, monkeypatch):
    read, counts = Trainer.read_logs, []
    monkeypatch.setattr(Devices, "steps_per_read", 4)
    monkeypatch.setattr(Trainer, "read_logs", lambda self: counts.append(len(self.unread)) or read(self))
    albert_tf.pretrain(corpus, out=tmp_path, checkpoint_every=7, **SETTINGS)
    assert counts == [1, 3, 3, 1, 2] and weight_gap(unbroken, tmp_path) == 0


@pytest.mark.slow
def test_another_worker_fine_tunes_by_the_chiefs_plan(pretrained, tmp_path):
    train, options = toy.write_task("regress", tmp_path, 60), {"task": "regress", "start": pretrained, "epochs": 2}
    workers = [start(train, tmp_path / "two", env, command="finetune", **options) for env in two_configs()]
    chief, _ = (finish(worker)[0] for worker in workers)
    assert chief["finished"] and chief["examples"] == 60 and albert_tf.load(tmp_path / "two").task == "regress"


@pytest.mark.slow
def test_when_the_chief_refuses_its_folder_the_other_worker_says_why(corpus, tmp_path):
    (tmp_path / "notes.txt").touch()
    workers = two_workers(corpus, tmp_path)
    try:
        logs = [worker.communicate(timeout=90)[1] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [1, 1]
    assert all("the folder is not empty" in log for log in logs) and "the chief worker stopped" in logs[1]


@pytest.mark.slow
def test_training_works_under_tensorflow_2_20_and_its_folders_export(older_tensorflow, world, tmp_path):
    shape = [f"{name}={value}" for name, value in toy.MICRO.items()]
    pretrain = ["pretrain", "--corpus", world / "days.txt", "--vocab-size", 120, "--architecture", *shape]
    finetune = ["finetune", "--train", toy.write_task("classify", tmp_path), "--from", tmp_path / "first"]
    for arguments in (
        [*pretrain, "--steps", 400, "--length", 32, "--out", tmp_path / "first"],
        [*finetune, "--epochs", 6, "--learning-rate", 2e-3, "--out", tmp_path / "second"],
    ):
        done = subprocess.run(
            [older_tensorflow, ROOT / "train.py", *map(str, arguments)], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]
        albert_tf.export_model(arguments[-1], f"{arguments[-1]}.tflite")
    assert albert_tf.load(tmp_path / "second.tflite").predict("Anna saw a great film.")["label"] == "pos"


def test_running_out_of_memory_suggests_accumulation(corpus, tmp_path, monkeypatch):
    def exhaust(*_, **__):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    monkeypatch.setattr(Trainer, "fit", exhaust)
    with pytest.raises(albert_tf.AlbertError, match="--accumulate 2 or --recompute"):
        albert_tf.pretrain(corpus, out=tmp_path, **SETTINGS)


def test_a_tpu_that_is_not_there_gets_one_line(cli, corpus, monkeypatch):
    def resolver(tpu):
        raise ValueError(f"no TPU named {tpu}")

    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", resolver)
    assert "no TPU named mine" in cli("pretrain", "--corpus", corpus, "--tpu", "mine", fails=True)


@pytest.mark.slow
def test_corpus_checkpoints_and_logs_live_on_a_remote_file_system(corpus, world, unbroken, tmp_path, monkeypatch):
    remote = f"file://{tmp_path}/bucket"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first machine"))
    albert_tf.prepare(world / "days.txt", f"{remote}/corpus", start=corpus)
    assert not albert_tf.pretrain(f"{remote}/corpus", out=f"{remote}/run", max_minutes=1e-6, **SETTINGS)["finished"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second machine"))
    assert albert_tf.pretrain(f"{remote}/corpus", out=f"{remote}/run", **SETTINGS)["finished"]
    run = tmp_path / "bucket" / "run"
    assert weight_gap(unbroken, run) == 0 and not list((tmp_path / "second machine").rglob("*.train"))
    assert len(list(run.glob("logs/*"))) == 2 and not (run / "checkpoint.safetensors").exists()


def test_each_step_draws_its_own_dropout(corpus):
    text = Corpus(corpus)
    model = random_model(vocab_size=len(text.tokenizer), num_hidden_layers=1, hidden_dropout_prob=0.3)
    trainer = Trainer(Pretraining(model), AlbertOptimizer(0.0), Devices(Execution(xla=False)), 0)
    trainer.make_train_function()
    batches = iter(tf.data.Dataset.from_tensors(pretraining_batch(2, 8, 50)).repeat())
    for _ in range(4):
        trainer.train_function(batches)
    assert len({logs["loss"] for logs in trainer.read_logs()}) == 4  # the weights and the batch are the same


@pytest.mark.parametrize("devices", ["mirrored", "workers"])
@pytest.mark.slow
def test_cross_validation_runs_on_two_devices(pretrained, tmp_path, devices):
    train, out = toy.write_task("classify", tmp_path, 60), tmp_path / "run"
    options = {"command": "finetune", "start": pretrained, "epochs": 3, "pooling": "mean"}
    if devices == "mirrored":
        processes = [start(train, out, strategy="mirrored", **options)]
    else:
        processes = [start(train, out, config, **options) for config in two_configs()]
    result, log = [finish(process) for process in processes][0]
    assert "2 x CPU" in log and "3 folds" in result["scored_on"] and result["accuracy"] > 0.9
