"""Runs an export in its real runtime, and compares it with the Keras model that it came from."""

import dataclasses
import itertools
import statistics
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from albert_tf.export.check.sample import LABELS_DECIDE, CheckSet
from albert_tf.export.check.text_check import run_checked

from albert_tf.core.errors import AlbertError, note
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.weights import copy_weights
from albert_tf.runtime.engines import Engine
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.runtime.progress import Meter
from albert_tf.runtime.runner import run_with_progress
from albert_tf.runtime.text_file import TextFile
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, pad_rows, softmax
from albert_tf.text.languages import scripts_of, unknown_characters
from albert_tf.text.tokenizer import Tokenizer

# The limit on the drift, which is the outputs' relative error. For hidden states, 0.2 means a cosine of 0.98.
MAX_DRIFT = {"none": 0.002, "float16": 0.03, "int8": 0.2, "int4": 0.2}
TIMED_ROWS = 30
NEAR_TIE = 0.1  # if an answer changes although no probability moved this far, it was a near tie
FEW_CLEAR = 20  # a loss is averaged over at least this many clear answers
# These factors multiply the estimated loss. The second is for training examples: a model is so confident on those that
# they hide most of a loss.
CAUTION, TRAINED_CAUTION = 1.5, 4.0
NO_RECORD = "that cannot be shown to be new, as it has no whole record of its training rows"
MORE_BITS = "a milder --quantize"


def times_ms(engine: Engine, calls: list[Arrays]) -> list[float]:
    """Returns the time of each call in milliseconds, after one extra call to warm up."""
    times = []
    for inputs in calls[:1] + calls:
        began = time.perf_counter()
        engine(inputs)
        times.append(time.perf_counter() - began)
    return [1000 * seconds for seconds in times[1:]]


def near_exit_engines(model: TaskModel, task: Task) -> list[Engine]:
    """Returns engines that run the model with a slightly lower and a slightly higher exit threshold.

    The list is empty for a model without early exits.
    """
    threshold = model.card.exit_threshold
    engines: list[Engine] = []
    for moved in () if threshold is None else (threshold - NEAR_TIE, threshold + NEAR_TIE):
        card = dataclasses.replace(model.card, exit_threshold=max(moved, 0.0))
        copy = model.with_backbone(model.backbone, card)
        copy_weights(model, copy)
        engines.append(KerasEngine(copy, task))
    return engines


class Reference:
    """The answers of the Keras model for one check set, with which an export is compared.

    `predictions` has the answers for the export's rows. `as_trained` has the answers with the length and the vocabulary
    that the model was trained with.
    """

    def __init__(
        self,
        task: Task,
        engine: Engine,
        checked: CheckSet,
        trained: TrainedRows,
        max_bytes: int,
        whole: Predictor,
        near_exits: Sequence[Engine] = (),
    ) -> None:
        """`max_bytes` is set if the export takes text. `whole` runs the model as it was trained."""
        self.max_bytes, self.near_exits = max_bytes, near_exits
        self.task, self.checked, self.trained = task, checked, trained
        self.inputs = [part for e in checked.examples for part in (task.scored_inputs(e) if checked.labelled else [e])]
        cut = [False] * len(self.inputs)
        if max_bytes:
            file = TextFile(task, engine, max_bytes)
            cut, self.inputs = list(map(file.is_cut, self.inputs)), list(map(file.fitted, self.inputs))
            if any(cut):
                note(f"Warning: {sum(cut):,} of the rows that are checked are cut to {max_bytes:,} bytes (--max-bytes)")
        self.groups = [task.rows(example) for example in self.inputs]
        self.rows = [row for rows in self.groups for row in rows]
        self.outputs, self.predictions = self._run(engine, "the model")
        self.truncated = sum(
            was_cut or any(row.truncated for row in rows) for was_cut, rows in zip(cut, self.groups, strict=True)
        )
        self.as_trained, self.unseen = self.predictions, trained.unseen(whole.definition, checked.examples)
        is_shorter = task.length != task.card.length
        self.has_fewer_tokens = task.tokenizer is not whole.definition.tokenizer
        self.remedy_for_cuts = " or ".join(
            ["a longer --length"] * is_shorter + ["--all-tokens"] * self.has_fewer_tokens
        )
        if is_shorter and not checked.is_made:
            note(
                f"--length {task.length} cuts {self.truncated:,} of the {len(self.inputs):,} rows that are checked; "
                f"the model reads {task.card.length} tokens"
            )
        if self.remedy_for_cuts and not checked.is_made:
            self.as_trained = whole.run_with_progress(self.inputs)
        if self.has_fewer_tokens and not checked.is_made:
            self._name_dropped_scripts(whole.definition.tokenizer)

    def _name_dropped_scripts(self, whole: Tokenizer) -> None:
        def unknown(tokenizer: Tokenizer, example: Example) -> set[str]:
            return scripts_of(unknown_characters(tokenizer, " ".join(example.texts)))

        lost = [unknown(self.task.tokenizer, example) - unknown(whole, example) for example in self.inputs]
        if scripts := sorted(set().union(*lost)):
            note(
                f"Warning: the export drops the scripts of {sum(map(bool, lost)):,} rows that are checked "
                f"({', '.join(scripts).title()}); --all-tokens keeps them"
            )

    def _run(self, engine: Engine, who: str) -> tuple[list[list[Arrays]], list[Prediction]]:
        """Returns, for each input, the outputs of its rows and its answer."""
        outputs = run_with_progress(engine, self.rows, f"Running {who}")
        if not all(np.isfinite(array).all() for output in outputs for array in output.values()):
            raise AlbertError(f"{who} gives NaN or infinity, so nothing was written")
        stream = iter(outputs)
        grouped = [list(itertools.islice(stream, len(rows))) for rows in self.groups]
        return grouped, list(
            map(self.task.scorer.for_scoring, map(self.task.decode, self.inputs, self.groups, grouped))
        )

    def _run_text(self, engine: Engine) -> tuple[list[list[Arrays]], list[Prediction]]:
        file, outputs, predictions = TextFile(self.task, engine, self.max_bytes), [], []
        with Meter("Running the export", sum(len(row.ids) for row in self.rows)).shown() as meter:
            for example, rows, expected in zip(self.inputs, self.groups, self.outputs, strict=True):
                found, answer = run_checked(file, example, rows)
                outputs.append(found or expected)
                predictions.append(self.task.scorer.for_scoring(answer))
                meter.advance(sum(len(row.ids) for row in rows))
        return outputs, predictions

    def latency_ms(self, engine: Engine) -> float:
        """Returns the median time to run one row, or one text if the export takes text."""
        if not self.max_bytes:
            return statistics.median(
                times_ms(engine, [pad_rows([row], engine.length) for row in self.rows[:TIMED_ROWS]])
            )
        file = TextFile(self.task, engine, self.max_bytes)
        return statistics.median(times_ms(engine, [file.inputs(each)[0] for each in self.inputs[:TIMED_ROWS]]))

    def compare(self, engine: Engine, max_drift: float, max_drop: float, min_agreement: float) -> dict[str, Any]:
        """Returns the export's figures. Raises an error if one of them is past its limit."""
        scorer = self.task.scorer
        outputs, predictions = self._run_text(engine) if self.max_bytes else self._run(engine, "the export")
        expected = self.as_trained if self.has_fewer_tokens else self.predictions
        agreement = np.array(list(map(scorer.agree, expected, predictions)))
        pairs = zip(self.predictions, predictions, strict=True)
        is_clear = np.array([scorer.is_clear(ours) or scorer.is_clear(theirs) for ours, theirs in pairs])
        report: dict[str, Any] = {
            "examples": len(self.checked.examples),
            "truncated": self.truncated,
            "agreement": float(agreement.mean()),
            "drift": self._drift(outputs, by_ratio=is_clear.sum() < 2),
        }
        if self.checked.labelled:
            self._check_labels(predictions, max_drop)
            report |= self._scores(predictions)
        if report["drift"] > max_drift:
            what = f"drifts from Keras by {report['drift']:.3g}, past {max_drift:g} (agreement {agreement.mean():.1%})"
            raise self._refusal(what, MORE_BITS, "raise --max-drift")
        if not min_agreement:
            return report

        moves, agreement = self._moves(outputs), self._clear_agreement(predictions)
        kept = np.where(moves < NEAR_TIE, 1, agreement)[is_clear]
        if kept.sum() + 1 < min_agreement * len(kept):  # one answer may change
            what = f"keeps only {kept.mean():.0%} of the model's {len(kept):,} clear answers"
            raise self._refusal(what, MORE_BITS, "lower --min-agreement")
        if self.task.metric and self.task.has_head and not self.checked.decides:
            report["points_at_risk"] = self._check_risk((1 - agreement) * moves, is_clear, max_drop)
        return report

    def _clear_agreement(self, predictions: list[Prediction]) -> np.ndarray:
        """Returns, for each input, how far the export agrees with the model, apart from near ties.

        An answer also agrees if the model gives it at a slightly different exit threshold. When a text takes an exit
        that it nearly took before, its answer gets better as often as worse.
        """
        agree = self.task.scorer.agree_clearly
        agreement = np.array(list(map(agree, self.predictions, predictions)))
        for engine in self.near_exits:
            changed = np.flatnonzero(agreement < 1)
            answers = Predictor(self.task, engine).run([self.inputs[index] for index in changed])
            for index, answer in zip(changed, answers, strict=True):
                agreement[index] = max(agreement[index], agree(answer, predictions[index]))
        return agreement

    def _drift(self, outputs: list[list[Arrays]], by_ratio: bool) -> float:
        """Returns the mean relative error of the export's outputs.

        `by_ratio` compares the logarithms of the scores. It is for a set on which the model gives almost no clear
        answers. A broken export gives none either, and only the ratios of the probabilities tell the two apart.
        """
        errors = []
        for row, *sides in zip(self.rows, itertools.chain(*self.outputs), itertools.chain(*outputs), strict=True):
            expected, found = (self.task.scorer.compared_outputs(row, side) for side in sides)
            if by_ratio and "scores" in sides[0]:
                expected, found = np.log(expected + 1e-30), np.log(found + 1e-30)
            errors.append(np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1.0))
        return float(np.mean(errors))

    def _moves(self, outputs: list[list[Arrays]]) -> np.ndarray:
        """Returns, for each input, the largest change in any of its outputs, at most 1.

        If the outputs are not probabilities, the change is a share of their spread.
        """
        ours, theirs = (list(map(self._comparable, self.groups, side)) for side in (self.outputs, outputs))
        spread = max(self.task.card.value_scale, float(np.concatenate(ours).std()))  # 1 for probabilities
        return np.minimum([np.abs(a - b).max(initial=0) / spread for a, b in zip(ours, theirs, strict=True)], 1)

    def _comparable(self, rows: list[Row], outputs: list[Arrays]) -> np.ndarray:
        """Returns one input's outputs as a vector. Logits of tokens or of choices become probabilities."""
        pairs = list(zip(rows, outputs, strict=True))
        if self.task.gives_probabilities and "scores" not in outputs[0]:
            logits = (np.concatenate([out[name][: len(row.ids)] for row, out in pairs]) for name in sorted(outputs[0]))
            return np.concatenate(list(map(softmax, logits)))
        return np.concatenate([self.task.scorer.compared_outputs(row, out) for row, out in pairs])

    def _check_risk(self, losses: np.ndarray, is_clear: np.ndarray, max_drop: float) -> float:
        """Estimates without labels how many points the export loses, and refuses it if they exceed `max_drop`.

        A changed answer costs about as much as its probability moved. Examples without entities or labels do not count
        in F1, so the loss is also averaged over the clear answers alone. Random text has few clear answers, and one
        change among them would be enough to refuse a good export. So on random text, that average leaves out the
        largest loss.
        """
        losses = losses * np.where(self.unseen, CAUTION, TRAINED_CAUTION)
        of_clear = np.sort(losses[is_clear])[: -1 if self.checked.is_made else None]
        loss = max(losses.mean(), of_clear.sum() / max(is_clear.sum(), FEW_CLEAR))
        cut = 0.0  # on a labelled set, the labels have already measured what a shorter length costs
        if self.has_fewer_tokens or (not self.checked.labelled and self.as_trained is not self.predictions):
            cut = 1 - statistics.mean(map(self.task.scorer.agree, self.as_trained, self.predictions))
        points = 100 * min(float(loss + cut), 1)
        if points > max_drop:
            remedy = self.remedy_for_cuts if cut > loss else MORE_BITS
            what = f"changes enough answers to risk {points:.1f} points, past {max_drop:g}"
            raise self._refusal(what, f"{remedy}, or --data with {LABELS_DECIDE} new labelled rows", "raise --max-drop")
        return points

    def _check_labels(self, predictions: list[Prediction], max_drop: float) -> None:
        task, examples = self.task, self.checked.examples
        metric = task.scorer.metric_for(examples)
        before, after = (task.scorer.score(examples, answers)[metric] for answers in (self.as_trained, predictions))
        if before - after > max_drop / 100 + (0 if self.checked.decides else 2 / len(examples)):  # two may change
            what = f"loses over {max_drop:g} points ({metric} from {before:.4f} to {after:.4f})"
            raise self._refusal(what, self.remedy_for_cuts or MORE_BITS, "raise --max-drop")

    def _scores(self, predictions: list[Prediction]) -> dict[str, Any]:
        """Returns the score before and after export, on the examples that the model was not trained on.

        If there are none, all examples are scored if the set is `always_scored`, and otherwise the result is empty.
        """
        scorer, examples = self.task.scorer, self.checked.examples
        unseen, metric = self.unseen, scorer.metric_for(examples)
        new, old = unseen.count(True), unseen.count(False)
        if not (new or self.checked.always_scored):
            return {}
        scored = list(itertools.compress(examples, unseen)) or examples
        is_scored = np.repeat(unseen, len(self.inputs) // len(examples)) | (not new)
        before, after = (
            scorer.score(scored, list(itertools.compress(answers, is_scored)))[metric]
            for answers in (self.as_trained, predictions)
        )
        said = f"{new:,} rows that it was not trained on" if self.trained.complete else f"{new:,} rows {NO_RECORD}"
        said += f"; {old:,} that it was trained on are left out" if old else ""
        scored_on = said if new else f"{old:,} rows, all of which it was trained on"
        return {f"{metric}_before": before, f"{metric}_after": after, "scored_on": scored_on}

    def _refusal(self, what: str, remedy: str, limit: str) -> AlbertError:
        return AlbertError(
            f"on {self.checked.name}, the export {what}, so nothing was written; try {remedy}, or {limit}"
        )
