"""What a classifier must beat to be worth its size: TF-IDF of words and characters, with logistic regression."""

import warnings

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from threadpoolctl import threadpool_limits

from albert_tf.tasks.base import Example

MOST_FEATURES = 30_000  # of words, and of characters
MOST_CHARACTERS = 5000  # of a text: more than the 512 pieces that a model can read


def tfidf_labels(trained: list[Example], scored: list[Example]) -> list[str]:
    """The labels that it gives to `scored`. Classes count the same, or it would never answer with a rare one."""
    labels = [example.target for example in trained]
    if len(set(labels)) < 2 or not any(text.strip() for text in _texts(trained)):
        return (labels or [""])[:1] * len(scored)
    common = {"sublinear_tf": True, "max_features": MOST_FEATURES}
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), **common)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **common)
    pipeline = make_pipeline(make_union(words, characters), LogisticRegression(C=10, class_weight="balanced"))
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return pipeline.fit(_texts(trained), labels).predict(_texts(scored)).tolist()


def cross_validated_tfidf_labels(examples: list[Example], folds: np.ndarray) -> list[str]:
    labels = np.empty(len(examples), object)
    for fold in np.unique(folds):
        trained, scored = ([examples[i] for i in np.flatnonzero(rows)] for rows in (folds != fold, folds == fold))
        labels[folds == fold] = tfidf_labels(trained, scored)
    return labels.tolist()


def _texts(examples: list[Example]) -> list[str]:
    return [f"{example.text[:MOST_CHARACTERS]} {(example.text_b or '')[:MOST_CHARACTERS]}" for example in examples]
