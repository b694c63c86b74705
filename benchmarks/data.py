"""`prepare` beside bare SentencePiece, its memory, and reading tables.

python -m benchmarks.data
"""

import tempfile
from pathlib import Path

import numpy as np

from albert_tf.data.prepare import prepare_folder
from albert_tf.runtime.engines import usable_cores
from albert_tf.schema.card import Card
from albert_tf.storage.hub import BASE_MODEL, locate
from albert_tf.tables.columns import Columns
from albert_tf.tasks.classify import Classify
from albert_tf.text.corpus import find_files, read_documents
from albert_tf.text.files import read_lines
from albert_tf.text.loading import open_tokenizer
from albert_tf.text.sentencepiece_tokenizer import SentencePieceTokenizer
from albert_tf.text.tokenizer import Tokenizer
from benchmarks.measure import apart, median_seconds, memory_mb, real_data, row

FORMS = {"documents": ("\n", "\n\n"), "no blank line": ("\n", "\n"), "no line break": (" ", " ")}


def _tokenizer() -> Tokenizer:
    return open_tokenizer(locate(BASE_MODEL, weights=False))


def prepare_once(text: str, out: str) -> tuple[float, float]:
    """Seconds, and peak MB. One file is one shard, so all the work is in this process."""
    tokenizer = _tokenizer()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of loading the vocabulary
    seconds = median_seconds(lambda: prepare_folder([Path(text)], Path(out), tokenizer, force=True), 1, 0)
    return seconds, memory_mb()


def bare_seconds(text: str) -> float:
    encode = SentencePieceTokenizer(_tokenizer().file_content).processor.encode
    lines = Path(text).read_text(encoding="utf-8").splitlines()
    return median_seconds(lambda: encode(lines, num_threads=usable_cores(), return_type="numpy"), 1, 0)


def _reading(folder: Path) -> None:
    header, *lines = read_lines(real_data("glue/SST-2/train.tsv.gz"))
    seconds = []
    for times in (1, 10):
        (folder / "rows.tsv").write_text(header + "".join(lines * times), encoding="utf-8")
        task = Classify(_tokenizer(), Card())
        seconds.append(median_seconds(lambda task=task: list(task.reader.read(folder / "rows.tsv", Columns())), 1, 0))  # type: ignore[misc]
    print(f"Reading {len(lines):,} rows: {seconds[0]:.2f} s; ten times as many: {seconds[1] / seconds[0]:.1f}x that")


def main() -> None:
    documents = [d.sentences for file in find_files([real_data("wikipedia")]) for d in read_documents(file)]
    with tempfile.TemporaryDirectory() as scratch:
        text, out = Path(scratch) / "text.txt", Path(scratch) / "corpus"
        row("Text", "MB/s", "Of bare SentencePiece", "Peak MB on 40 MB", "On 400 MB", "Ratio")
        bare = 0.0
        for form, (line, gap) in FORMS.items():
            block = "".join(line.join(sentences) + gap for sentences in documents).encode()
            found = []
            for size in (40_000_000, 400_000_000):
                content = np.resize(np.frombuffer(block, np.uint8), size).tobytes()
                text.write_bytes(content[: content.rindex(b" ")])
                bare = bare or 40 / apart("data.bare_seconds", text)
                found.append(apart("data.prepare_once", text, out))
            rate = 400 / found[1][0]
            row(form, rate, rate / bare, found[0][1], found[1][1], found[1][1] / found[0][1])
        _reading(Path(scratch))


if __name__ == "__main__":
    main()
