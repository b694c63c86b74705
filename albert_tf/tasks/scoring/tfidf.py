"""The TF-IDF baseline, on words and characters. A model that gives labels must beat it to be worth its size."""

import warnings
from typing import Any

import numpy as np

from albert_tf.tasks.features import Example

MOST_FEATURES = 30_000  # for words, and as many again for characters
MOST_WEIGHTS = 3_000_000  # the solver holds about 300 bytes for each
MOST_CHARACTERS = 20_000  # of a text: about what a model reads in windows


def predict_by_tfidf(trained: list[Example], targets: Any, scored: list[Example]) -> np.ndarray | None:
    """Fits logistic regression on `trained`, and returns its predictions for `scored`, or None if there is no text.

    `targets` has a label, or a row of 0 and 1, for each example. Classes are weighted equally, since a rare one would
    otherwise never be predicted.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from threadpoolctl import threadpool_limits

    if not any(text.strip() for text in _texts(trained)):
        return None
    outputs = 1 if np.ndim(targets) == 2 else len(set(targets))  # the number of outputs that are fitted at once
    classifier = LogisticRegression(C=10, class_weight="balanced")
    if np.ndim(targets) == 2:
        classifier = OneVsRestClassifier(classifier)
    pipeline = make_pipeline(_vectorizer(min(MOST_FEATURES, MOST_WEIGHTS // (2 * outputs))), classifier)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return pipeline.fit(_texts(trained), targets).predict(_texts(scored))


def _vectorizer(most_features: int) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    common = {"sublinear_tf": True, "max_features": most_features}
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), **common)
    return make_union(words, TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **common))


def _texts(examples: list[Example]) -> list[str]:
    return [f"{example.text[:MOST_CHARACTERS]} {(example.text_b or '')[:MOST_CHARACTERS]}" for example in examples]
