"""The devices that a run executes on, and the messages between its workers."""

import contextlib
import json
import os
import random
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from albert_tf.core.errors import AlbertError, first_line, note
from albert_tf.options.shared import Execution
from albert_tf.schema.config import AlbertConfig


class Devices:
    """A run's distribution strategy. With several workers, create it before any other TensorFlow work."""

    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        cluster, task = _cluster()
        kind = execution.strategy
        if kind == "auto":
            workers = sum(len(cluster.get(role, ())) for role in ("chief", "worker"))
            kind = "tpu" if execution.tpu else "multi-worker" if workers > 1 else "auto"
        self.chief, self.kind = True, "GPU" if tf.config.list_physical_devices("GPU") else "CPU"
        has_unused_gpu = self.kind == "CPU" and shutil.which("nvidia-smi") and "CUDA_VISIBLE_DEVICES" not in os.environ
        if has_unused_gpu and kind != "tpu":
            remedy = "on Windows it needs WSL2" if os.name == "nt" else "TF_CPP_MIN_LOG_LEVEL=0 shows why"
            note(f"Warning: TensorFlow finds no GPU, though a driver is installed; {remedy}")
        if kind == "tpu":
            self.strategy, self.kind = _tpu_strategy(execution.tpu or "local"), "TPU"
        elif kind == "multi-worker":
            if not cluster:
                raise AlbertError("--strategy multi-worker needs the cluster in the TF_CONFIG variable")
            # Unless it is asked for NCCL, TensorFlow sums the GPUs' gradients with its own ring, over gRPC.
            ways = tf.distribute.experimental.CommunicationImplementation
            way = tf.distribute.experimental.CommunicationOptions(
                implementation=ways.NCCL if self.kind == "GPU" else ways.AUTO
            )
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy(communication_options=way)
            first = ("chief" if "chief" in cluster else "worker", 0)
            self.chief = (task.get("type"), task.get("index", 0)) == first
        elif kind == "mirrored" or len(tf.config.list_physical_devices("GPU")) > 1:
            names = [device.name for device in tf.config.list_logical_devices(self.kind)]
            self.strategy = tf.distribute.MirroredStrategy(names)
        else:
            self.strategy = tf.distribute.get_strategy()
        self.replicas: int = self.strategy.num_replicas_in_sync
        self.xla = self.kind == "TPU" or (self.kind == "GPU" if execution.xla is None else execution.xla)
        # This says how many different shapes the batches may have.
        self.shapes = "one" if self.kind == "TPU" else "few" if self.xla else "any"

    @property
    def steps_per_read(self) -> int:
        """The number of steps between reads of the loss.

        A read waits for the device, which is then idle until the next step is sent.
        """
        return 1 if self.kind == "CPU" else 10

    def policy(self, config: AlbertConfig) -> str:
        precision = self.execution.precision
        if precision == "auto" and self.kind == "CPU":
            # Below this width the casts cost more than the faster matmuls save.
            precision = "bfloat16" if config.hidden_size >= 256 and _cpu_has_bfloat16() else "float32"
        elif precision == "auto":
            gpus = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
            oldest = min((gpu.get("compute_capability", (0, 0)) for gpu in gpus), default=(8, 0))
            precision = "bfloat16" if oldest >= (8, 0) else "float16" if oldest >= (7, 0) else "float32"
        return precision if precision == "float32" else f"mixed_{precision}"

    def check_batch(self, size: int) -> None:
        accumulate = self.execution.accumulate
        if size % (self.replicas * accumulate):
            raise AlbertError(
                f"--batch-size {size} must be a multiple of {self.replicas} devices x --accumulate {accumulate}"
            )

    def json_from_chief(self, value: Any) -> Any:
        if not isinstance(self.strategy, tf.distribute.MultiWorkerMirroredStrategy):
            return value
        codes = np.frombuffer(json.dumps(value).encode(), np.uint8).astype(np.float32)
        size = int(self.from_chief([float(len(codes))])[0])
        return json.loads(self.from_chief([np.resize(codes, size)])[0].astype(np.uint8).tobytes())

    def from_chief(self, values: list[Any]) -> list[Any]:
        """Returns the chief's arrays on every worker. The call is also a barrier."""
        if not isinstance(self.strategy, tf.distribute.MultiWorkerMirroredStrategy):
            return values

        def share(value: tf.Tensor) -> tf.Tensor:
            context = tf.distribute.get_replica_context()
            return context.all_reduce("SUM", value * tf.cast(context.replica_id_in_sync_group == 0, value.dtype))

        run = tf.function(lambda tensors: self.strategy.run(lambda: [share(t) for t in tensors]), autograph=False)
        shared = run([tf.constant(value) for value in values])
        return [self.strategy.experimental_local_results(value)[0].numpy() for value in shared]


def _cluster() -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        settings = json.loads(os.environ.get("TF_CONFIG") or "{}")
        return settings.get("cluster", {}), settings.get("task", {})
    except (ValueError, AttributeError) as error:
        raise AlbertError(f"TF_CONFIG is not a JSON object: {error}") from None


def _tpu_strategy(name: str) -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=name)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        return tf.distribute.TPUStrategy(resolver)
    except (ValueError, RuntimeError, tf.errors.OpError) as error:
        raise AlbertError(f"the TPU {name!r} cannot be used: {first_line(error)}") from None


def _cpu_has_bfloat16() -> bool:
    info = Path("/proc/cpuinfo")
    fast_kernels = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    return fast_kernels and info.exists() and "avx512_bf16" in info.read_text()


@contextlib.contextmanager
def seeded_weights(seed: int) -> Iterator[None]:
    """Seeds the weights that are created inside the block, and restores the state of `random` afterwards.

    Keras's initializers take their seeds from Python's `random`, so no other generator needs a seed.
    """
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
