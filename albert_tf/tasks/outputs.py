"""The outputs of a user's own Keras model, as they are."""

import json

import numpy as np

from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row
from albert_tf.tasks.scoring.reporter import Reporter
from albert_tf.tasks.scoring.scorer import Scorer

BEST_LABELS, OFFSETS = "best_labels", "offsets"  # the keys that stand beside the model's own


class OutputsScorer(Scorer):
    def agree(self, one: Prediction, other: Prediction) -> float:
        """Returns the mean agreement of the outputs.

        An output with labels agrees if its best label is the same. Any other output is compared by cosine.
        """
        found = []
        for name, labels in self.card.outputs.items():
            ours, theirs = np.atleast_1d(one[name]), np.atleast_1d(other[name])
            ours, theirs = ours[: len(theirs)], theirs[: len(ours)]  # a server pads the outputs for tokens
            if labels:
                found.append(np.mean(ours.argmax(-1) == theirs.argmax(-1)))
            else:  # the 1 gives a single number a direction too
                ours, theirs = np.append(ours, 1), np.append(theirs, 1)
                found.append(ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs))
        return float(np.mean(found))


class OutputsReporter(Reporter):
    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        shown = {name: prediction.get(BEST_LABELS, {}).get(name, prediction[name]) for name in self.card.outputs}
        return "\t".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in shown.items())

    def sample_answer(self, prediction: Prediction) -> Prediction:
        return {name: value for name, value in prediction.items() if not self.task.is_per_token(name)}


class Outputs(Task):
    name = "outputs"
    scorer_class, reporter_class = OutputsScorer, OutputsReporter

    def is_per_token(self, output: str) -> bool:
        return output in self.card.token_outputs

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        own = {name: outputs[0][name] for name in self.card.outputs}
        own |= {name: own[name][: len(rows[0].ids)] for name in self.card.token_outputs}
        best = {name: np.array(x)[own[name].argmax(-1)].tolist() for name, x in self.card.outputs.items() if x}
        return {name: values.tolist() for name, values in own.items()} | ({BEST_LABELS: best} if best else {})
