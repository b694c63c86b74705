from albert_tf.schema.card import Card
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example


def test_coverage_has_a_line_for_the_models_own_min_score(tokenizer):
    task = Classify(tokenizer, Card("classify", ("a", "b", "c"), 48, min_score=0.42))
    answers = [{"label": "a", "score": 0.41}, {"label": "b", "score": 0.43}]
    lines = task.reporter.breakdown([Example("x", target="b"), Example("y", target="b")], answers)["coverage"]
    assert lines[-1] == {"min_score": 0.42, "answered": 0.5, "accuracy": 1.0}
