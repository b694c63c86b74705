"""The dicts that the public functions return. Which keys one has depends on the task; the manual says."""

from typing import Any, TypedDict

Table = list[dict[str, Any]]


class Metrics(TypedDict, total=False):
    examples: int
    accuracy: float
    f1: float
    f1_micro: float
    f1_macro: float
    mcc: float
    precision: float
    recall: float
    exact_match: float
    no_answer_accuracy: float
    pearson: float
    spearman: float
    confusion: dict[str, list[Any]]
    mlm_loss: float
    mlm_accuracy: float
    unigram_loss: float
    sop_loss: float
    sop_accuracy: float
    sop_interval: list[float]


class EvaluateResult(Metrics, total=False):
    truncated: int
    trained_on: int
    scored_on: str
    per_label: Table
    per_entity: Table
    confusions: Table
    coverage: Table
    unknown: int
    unknown_labels: dict[str, int]
    against: dict[str, Any]


class ReviewResult(TypedDict, total=False):
    examples: int
    doubtful: int
    out: str
    doubtful_rows: Table
    conflicts: Table
    confusions: Table


class PretrainResult(Metrics, total=False):
    out: str
    finished: bool
    interrupted: bool
    steps: int
    minutes: float
    mlm_loss_before: float


class FinetuneResult(PretrainResult, total=False):
    best_step: int
    interval: list[float]
    baseline: dict[str, float]
    scored_on: str
    min_score: float
    learnt: bool


class CompressResult(PretrainResult, total=False):
    teacher_accuracy: float
    teacher_exact_match: float
    teacher_f1: float
    teacher_f1_micro: float
    teacher_spearman: float
    points_lost: float
    agreement: float
    aim: float
    speedup: float
    layers: float
    min_score: float
    within_max_drop: bool
    next_step: str
    scored_on: str
    table: Table


class PrepareResult(TypedDict, total=False):
    out: str
    shard: str
    documents: int
    vocab_size: int
    train_pieces: int
    held_out_pieces: int


class ExportResult(TypedDict, total=False):
    out: str
    task: str
    quantize: str
    length: int | str
    takes: str
    bytes: int
    examples: int
    truncated: int
    latency_ms: float
    agreement: float
    drift: float
    points_at_risk: float
    checked_on: str
    min_runtime: str
    min_litert: str
    mediapipe_differs: str
    scored_on: str
    clients: list[str]
    accuracy_before: float
    accuracy_after: float
    exact_match_before: float
    exact_match_after: float
    f1_before: float
    f1_after: float
    f1_micro_before: float
    f1_micro_after: float
    spearman_before: float
    spearman_after: float


class PredictResult(TypedDict, total=False):
    label: str | None
    labels: list[str]
    score: float
    scores: Any  # by label; for `choose`, a list
    value: float
    entities: Table
    answer: str
    start: int
    end: int
    choice: str | None
    index: int | None
    embedding: list[float]
    tokens: list[str]
    embeddings: list[list[float]]
    masks: list[Table]
    in_order: float
