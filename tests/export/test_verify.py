"""The limits of the check, on engines whose answers are known."""

import numpy as np
import pytest
from albert_tf.export.check.sample import CheckSet
from albert_tf.export.check.verify import Reference

from albert_tf import AlbertError
from albert_tf.options.inference import ExportOptions
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example

COUNT = 200


class Replay:
    """Gives the next of its scores for each row."""

    length, batch_tokens = None, 1

    def __init__(self, scores):
        self.scores = iter(scores)

    def __call__(self, inputs):
        return {"scores": np.float32([next(self.scores)])}


def check(tokenizer, ours, theirs, task="classify", max_drop=ExportOptions.max_drop, trained=False, made=False):
    task = TASKS[task](tokenizer, Card(task, ("a", "b"), 16))
    rows = TrainedRows().plus(task, [Example("a")] * trained)
    checked = CheckSet("rows", [Example("a")] * COUNT, is_made=made)
    reference = Reference(task, Replay(ours), checked, rows, 0, Predictor(task, Replay(ours)))
    return reference.compare(Replay(theirs), 0.2, max_drop, ExportOptions.min_agreement)


def two_classes(logits):
    return np.stack([1 / (1 + np.exp(logits)), 1 / (1 + np.exp(-logits))], 1)


@pytest.mark.parametrize("seed", range(10))
def test_without_labels_a_file_that_loses_the_limit_fails_and_slight_noise_passes(tokenizer, seed):
    random = np.random.default_rng(seed)
    logits, noise = random.normal(0, 3, COUNT), random.normal(size=COUNT)
    ours = two_classes(logits)
    assert check(tokenizer, ours, two_classes(logits + 0.15 * noise))["points_at_risk"] < 0.5
    noisy = two_classes(logits + 1.2 * noise)
    # If its probabilities are true, this is what the model's accuracy falls by.
    lost = 100 * np.mean(ours.max(1) - ours[np.arange(COUNT), noisy.argmax(1)])
    with pytest.raises(AlbertError, match="clear answers|to risk"):
        check(tokenizer, ours, noisy, max_drop=lost)


def test_a_few_clear_answers_that_change_are_too_many(tokenizer):
    ours = two_classes(np.full(COUNT, 3.0))
    theirs = np.concatenate([ours[:6, ::-1], ours[6:]])
    with pytest.raises(AlbertError, match="to risk 4.1 points"):
        check(tokenizer, ours, theirs)
    assert check(tokenizer, ours, theirs, max_drop=6)["agreement"] == 0.97
    with pytest.raises(AlbertError, match="to risk 10.9 points"):
        check(tokenizer, ours, theirs, max_drop=6, trained=True)


def test_one_of_the_few_clear_answers_on_made_text_may_flip_but_not_two(tokenizer):
    ours = np.full((COUNT, 2), 0.01)
    ours[:30, 0] = 0.8

    def flipped(count):
        return np.concatenate([np.full((count, 2), [0.35, 0.01]), ours[count:]])

    assert check(tokenizer, ours, flipped(1), "multilabel", made=True)["points_at_risk"] < 2
    for count, made in ((1, False), (2, True)):
        with pytest.raises(AlbertError, match="to risk"):
            check(tokenizer, ours, flipped(count), "multilabel", made=made)


def test_a_model_that_answers_nothing_here_is_still_told_from_a_ruined_file(tokenizer):
    ours = np.full((COUNT, 2), 0.01)
    assert check(tokenizer, ours, ours * 1.1, "multilabel")["drift"] < 0.05
    with pytest.raises(AlbertError, match="drifts"):
        check(tokenizer, ours, ours * 1e-4, "multilabel")


def test_only_a_sure_entity_counts_against_an_export(tokenizer):
    scorer = TASKS["tag"](tokenizer, Card("tag", ("O", "B-a"))).scorer

    def answer(*scores):
        return {"entities": [{"label": "a", "start": n, "end": n + 1, "score": x} for n, x in enumerate(scores)]}

    assert scorer.agree(answer(0.9, 0.3), answer(0.9)) < 1 == scorer.agree_clearly(answer(0.9, 0.3), answer(0.9))
    assert scorer.agree_clearly(answer(0.3), answer()) == 1 and scorer.agree_clearly(answer(0.7), answer()) == 0
