"""Activation memory of one `base` step at length 512, with and without `--recompute`.

python -m benchmarks.recompute
"""

from albert_tf import AlbertConfig
from benchmarks.batches import pretraining_batch
from benchmarks.measure import apart, memory_mb, row
from benchmarks.training import our_step


def peak(recompute: bool, size: int) -> float:
    our_step("pretrain", AlbertConfig.preset("base"), "float32", recompute)(pretraining_batch(size, 512, 30000))
    return memory_mb()


def main() -> None:
    """What grows with the batch is the activations; weights, moments and the runtime cancel out."""
    row("Recompute", "Peak at 1 row, MB", "At 3 rows", "For each row")
    each = []
    for recompute in (False, True):
        small, large = (apart("recompute.peak", recompute, size) for size in (1, 3))
        each.append((large - small) / 2)
        row(recompute, small, large, each[-1])
    print(f"{each[0] / each[1]:.1f}x less")


if __name__ == "__main__":
    main()
