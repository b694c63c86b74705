"""The dicts that the public functions return, and what each key means. The reference is made from these lines."""

from typing import Annotated, Any, TypedDict

Table = list[dict[str, Any]]
ScoredOn = Annotated[str, "which rows were scored, and how many were left out"]
Interval = Annotated[list[float], "the 95% interval of the main score"]
MinScore = Annotated[float, "a text that scores less is probably [off topic](assistant.md#off-topic-text)"]
Confusions = Annotated[Table, "the labels that are most often taken for each other"]
OfTeacher = Annotated[float, "the teacher's main score: on the same rows, or as its own run stored it"]
Before = Annotated[float, "the main score of the model, on the labelled rows of the check"]
After = Annotated[float, "that of the export"]


class Metrics(TypedDict, total=False):
    examples: Annotated[int, "how many were scored"]
    accuracy: Annotated[float, "the share of right answers"]
    f1: Annotated[float, "of the labels, of whole entities, or of an answer's words"]
    f1_micro: Annotated[float, "with all labels counted together, so the common ones weigh most"]
    f1_macro: Annotated[float, "the mean of the labels' own F1"]
    mcc: Annotated[float, "Matthews correlation: 0 for guessing, and 1 for no mistake"]
    precision: Annotated[float, "the share of the entities found that are right"]
    recall: Annotated[float, "the share of the true entities that were found"]
    covered: Annotated[float, "the share of the true entities that lie wholly inside found ones, of any label"]
    exact_match: Annotated[float, "the share of answers that are wholly right"]
    no_answer_accuracy: Annotated[float, "the share of the questions without an answer that got none"]
    pearson: Annotated[float, "the correlation with the true values"]
    spearman: Annotated[float, "the correlation with their ranks"]
    mean_error: Annotated[float, "for `regress`, the mean distance from the true value, in your units"]
    constant_mean_error: Annotated[float, "that of always answering with the median of the true values"]
    median_error: Annotated[float, "half of the answers are nearer than this"]
    constant_median_error: Annotated[float, "the same for that constant answer"]
    confusion: Annotated[dict[str, list[Any]], "`labels`, and `counts` by true label and then by answer"]
    mlm_loss: Annotated[float, "on masked tokens of held-out text, in nats"]
    mlm_accuracy: Annotated[float, "the share of masked tokens that were guessed"]
    unigram_loss: Annotated[float, "the loss of guessing by frequency, which `mlm_loss` should be well below"]
    sop_loss: Annotated[float, "of telling the order of two segments"]
    sop_accuracy: Annotated[float, "the share of pairs whose order was told right"]
    sop_interval: Annotated[list[float], "its 95% interval"]


class EvaluateResult(Metrics, total=False):
    interval: Interval
    truncated: Annotated[int, "texts that were too long to be read whole"]
    unreadable: Annotated[int, "texts of which much is unknown to the vocabulary; they are scored too"]
    trained_on: Annotated[int, "rows of the file that the model was trained on"]
    scored_on: ScoredOn
    per_label: Annotated[Table, "precision, recall and F1 of each label, weakest first"]
    per_entity: Annotated[Table, "for `intent`, the same of each type of entity"]
    confusions: Confusions
    coverage: Annotated[Table, "for each `min_score`, the share of rows that are answered, and their accuracy"]
    unknown: Annotated[int, "rows whose label the model lacks; they count as mistakes"]
    unknown_labels: Annotated[dict[str, int], "those labels, with their counts"]
    against: Annotated[dict[str, Any], "[the comparison](predict.md#is-the-new-model-better) with the older model"]


class ReviewResult(TypedDict, total=False):
    examples: Annotated[int, "rows that were read"]
    doubtful: Annotated[int, "rows that are listed"]
    out: Annotated[str, "the file that has them"]
    doubtful_rows: Annotated[Table, "[those rows](predict.md#review), worst first"]
    next_rows: Annotated[
        Table, "with `--model`, [the texts to label](no-labels.md#label-a-few-rows), each with a guess"
    ]
    conflicts: Annotated[Table, "texts whose copies have different labels"]
    confusions: Confusions


class RunResult(Metrics, total=False):
    out: Annotated[str, "the model's folder"]
    finished: Annotated[bool, "false if it stopped early; the same command then resumes"]
    interrupted: Annotated[bool, "whether Ctrl-C or SIGTERM stopped it"]
    steps: Annotated[int, "training steps so far"]
    minutes: Annotated[float, "of those steps; the whole command takes longer"]


class PretrainResult(RunResult, total=False):
    mlm_loss_before: Annotated[float, "with `--from`, the loss on the same text before the first step"]
    vector_cosine: Annotated[float, "with `--teacher`, between the two models' vectors for held-out texts"]
    state_cosine: Annotated[float, "with `--teacher`, between their states for each token of those texts"]


class FinetuneResult(RunResult, total=False):
    start: Annotated[str, "the encoder that it [started from](finetune.md#the-start)"]
    next_step: Annotated[str, "the flag for a faster or a better model; with no score, how to get rows to label"]
    best_step: Annotated[int, "the step whose weights were kept: the last, unless `--keep best`"]
    interval: Interval
    baseline: Annotated[dict[str, float], "the main score of a `trivial` answer, and of `tfidf`"]
    scored_on: ScoredOn
    min_score: MinScore
    learnt: Annotated[bool, "whether the model is [better than luck](finetune.md#the-result)"]
    confusions: Confusions


class CompressResult(RunResult, total=False):
    teacher_accuracy: OfTeacher
    teacher_exact_match: OfTeacher
    teacher_f1: OfTeacher
    teacher_f1_micro: OfTeacher
    teacher_spearman: OfTeacher
    points_lost: Annotated[float, "of the main score, from the float32 teacher to the student's TFLite file"]
    points_lost_interval: Annotated[
        list[float], "its 95% interval; the command fails if all of it is past `--max-drop`"
    ]
    interval: Interval
    agreement: Annotated[float, "how far the student answers as the teacher does"]
    student: Annotated[str, "`mini` or `pruned`: [which student](compress.md#the-student) was kept"]
    aim: Annotated[float, "with no `--speedup`, the one that was aimed at"]
    speedup: Annotated[float, "as measured: the teacher's mean time over the student's, both as TFLite files"]
    layers: Annotated[float, "how many a text runs, on average"]
    min_score: MinScore
    within_max_drop: Annotated[bool, "if false, the command fails"]
    next_step: Annotated[str, "what to try then"]
    scored_on: ScoredOn
    table: Annotated[Table, "the score, latency and size of both models"]


class PrepareResult(TypedDict, total=False):
    out: Annotated[str, "the prepared corpus"]
    shard: Annotated[str, "the part that was done"]
    documents: Annotated[int, "in the corpus"]
    vocab_size: Annotated[int, "tokens in the vocabulary"]
    train_pieces: Annotated[int, "tokens to train on"]
    held_out_pieces: Annotated[int, "tokens that are held out"]


class ExportResult(TypedDict, total=False):
    out: Annotated[str, "the file or folder"]
    task: Annotated[str, "what it answers"]
    quantize: Annotated[str, "how its weights are stored"]
    length: Annotated[int | str, "most tokens that it reads at once"]
    takes: Annotated[str, "its input: [text or token ids](phones.md)"]
    bytes: Annotated[int, "its size"]
    examples: Annotated[int, "texts on which it was [checked](methods.md#the-check-of-an-export)"]
    truncated: Annotated[int, "those that were too long to be read whole"]
    latency_ms: Annotated[float, "the median time of one text, on this machine"]
    agreement: Annotated[float, "how far its answers are the model's, from 0 to 1"]
    drift: Annotated[float, "the mean relative error of its outputs"]
    points_at_risk: Annotated[float, "an estimate, without labels, of the points of the score that it loses"]
    checked_on: Annotated[str, "where those texts came from"]
    min_runtime: Annotated[str, "the oldest TensorFlow Lite that loads it"]
    min_litert: Annotated[str, "the oldest LiteRT that loads it"]
    mediapipe_differs: Annotated[str, "where MediaPipe would give the model other tokens"]
    scored_on: ScoredOn
    clients: Annotated[list[str], "the libraries that can run it"]
    accuracy_before: Before
    exact_match_before: Before
    f1_before: Before
    f1_micro_before: Before
    spearman_before: Before
    accuracy_after: After
    exact_match_after: After
    f1_after: After
    f1_micro_after: After
    spearman_after: After


class PredictResult(TypedDict, total=False):
    label: Annotated[str | None, "the likeliest label; null below `--min-score`"]
    labels: Annotated[list[str], "for `multilabel`, those that reach their thresholds"]
    score: Annotated[float, "the chance that the answer is right"]
    scores: Annotated[Any, "the same for each label; for `choose`, a list"]
    value: Annotated[float, "for `regress`"]
    entities: Annotated[Table, "each with `text`, `label`, `start`, `end` and `score`, and a `role` if it has one"]
    answer: Annotated[str, "a part of the passage; empty for no answer"]
    start: Annotated[int, "where it starts, in characters"]
    end: Annotated[int, "the first character after it"]
    choice: Annotated[str | None, "for `choose`, the likeliest choice"]
    index: Annotated[int | None, "its place among the choices, from 0"]
    embedding: Annotated[list[float], "for `embed` and after `export --embedding`, the text's vector"]
    outputs: Annotated[list[Any], "of [your own Keras model](keras.md#your-own-head); several have their own names"]
    best_labels: Annotated[dict[str, Any], "for each such output that was given labels, the one with the highest value"]
    pieces: Annotated[list[str], "for `embed-tokens`, the text's tokens"]
    embeddings: Annotated[list[list[float]], "a vector for each of them"]
    masks: Annotated[list[Table], "for `fill-mask`, the likeliest words for each mask"]
    in_order: Annotated[float, "for `order`, the chance that the second text follows the first"]
