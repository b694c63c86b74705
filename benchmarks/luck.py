"""How often `finetune` calls a model learnt whose labels are random.

    python -m benchmarks.luck FOLDER START

Runs are made in FOLDER, unless they are there. START is `--from`.
"""

import random
import sys
from pathlib import Path

import albert_tf
from benchmarks.sets import sst_sentences

FILES = 200


def main(folder: str, start: str) -> None:
    texts, learnt = [text for text, _ in sst_sentences()], 0
    for seed in range(FILES):
        rng = random.Random(seed)
        labels = rng.choice(["ab", "abc"])
        rows = [(text, rng.choice(labels)) for text in rng.sample(texts, rng.randint(10, 30))]
        if len({label for _, label in rows}) > 1:
            learnt += albert_tf.finetune(rows, start=start, out=Path(folder) / str(seed), xla=False)["learnt"]
    print(f"`learnt` was true for {learnt} of {FILES} files")


if __name__ == "__main__":
    main(*sys.argv[1:])
