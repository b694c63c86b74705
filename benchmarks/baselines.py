"""What a user can do in a few seconds with no fine-tuning: TF-IDF, a frozen sentence encoder, and a CRF."""

import dataclasses
import functools
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pycrfsuite
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, normalize

from albert_tf.fitting.label_names import name_rows
from albert_tf.modeling.weights import load_keras
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.base import Task
from albert_tf.tasks.embed import Embed
from albert_tf.tasks.features import Example, Prediction
from albert_tf.tasks.reading.tag_schemes import runs
from albert_tf.text.tokenizer import Span

NAMES_FROM = 6  # labels

Answers = list[Prediction] | None  # None where a baseline does not suit the task


def tfidf(task: Task, trained: list[Example], scored: list[Example]) -> Answers:
    return task.scorer.tfidf_predictions(trained, scored)


@functools.cache
def _encoder(model: str) -> Predictor:
    """It gives the plain mean of the last states, whatever the model's own pooling."""
    folder = ModelFolder.open(model)
    folder = dataclasses.replace(folder, card=dataclasses.replace(folder.card, pooling="mean", normalize=False))
    task = Embed(folder.tokenizer(), folder.card)
    return Predictor(task, KerasEngine(load_keras(folder), task))


def frozen(model: str, task: Task, trained: list[Example], scored: list[Example]) -> Answers:
    """Logistic regression on its vectors, centred and of length 1. For a pair, their cosine.

    With six labels or more, each label's name is one more training row.
    """
    if task.per_token:
        return None

    def vectors(texts: list[str]) -> np.ndarray:
        return np.array([answer["embedding"] for answer in _encoder(model).predict_many(texts)])

    new = vectors([example.text for example in scored])
    if task.takes_pair:
        others = vectors([example.text_b or "" for example in scored])
        return [{"value": x} for x in np.sum(normalize(new) * normalize(others), axis=1)]
    trained = trained + (name_rows(task, trained) if len(task.card.labels) >= NAMES_FROM else [])
    known, targets = vectors([example.text for example in trained]), [example.target for example in trained]
    known, new = (normalize(each - known.mean(0)) for each in (known, new))
    if task.picks_one_label:
        return [{"label": x} for x in LogisticRegression(C=30, max_iter=500).fit(known, targets).predict(new).tolist()]
    sets, head = MultiLabelBinarizer(), OneVsRestClassifier(LogisticRegression(class_weight="balanced"))
    return [
        {"labels": list(x)} for x in sets.inverse_transform(head.fit(known, sets.fit_transform(targets)).predict(new))
    ]


def crf(task: Task, trained: list[Example], scored: list[Example]) -> Answers:
    """On each word's shape, its ends and the two words on either side."""
    if not task.per_token:
        return None
    trainer = pycrfsuite.Trainer(params={"c1": 0.05, "c2": 0.05, "max_iterations": 100}, verbose=False)
    for example in trained:
        trainer.append(_features(example), [_tag(example, start) for start, _ in _words(example)])
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(str(Path(folder) / "crf"))
        tagger = pycrfsuite.Tagger()
        tagger.open(str(Path(folder) / "crf"))
        return [_entities(example, tagger.tag(_features(example))) for example in scored]


def _words(example: Example) -> list[Span]:
    return list(example.words) or [word.span() for word in re.finditer(r"\w+|[^\w\s]", example.text)]


def _features(example: Example) -> list[list[str]]:
    words = [example.text[start:end] for start, end in _words(example)]
    around = ["<", "<", *map(str.lower, words), ">", ">"]
    return [
        [f"{step}={around[place + step]}" for step in range(5)]
        + [
            f"start={word[:3].lower()}",
            f"end={word[-3:].lower()}",
            f"title={word.istitle()}",
            f"digit={word.isdigit()}",
        ]
        for place, word in enumerate(words)
    ]


def _tag(example: Example, place: int) -> str:
    return next((f"{'B' if place == a else 'I'}-{kind}" for kind, a, b in example.target if a <= place < b), "O")


def _entities(example: Example, tags: list[str]) -> Prediction:
    words = _words(example)
    return {"entities": [{"label": kind, "start": words[a][0], "end": words[b - 1][1]} for kind, a, b in runs(tags)]}


BASELINES: dict[str, Callable[[Task, list[Example], list[Example]], Answers]] = {
    "TF-IDF": tfidf,
    "MiniLM": functools.partial(frozen, "sentence-transformers/all-MiniLM-L6-v2"),
    "E5-small": functools.partial(frozen, "intfloat/e5-small-v2"),
    "CRF": crf,
}
