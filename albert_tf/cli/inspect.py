"""The commands that inspect a model: `evaluate`, `tokenize` and `info`. The last two need no TensorFlow."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from albert_tf.cli.printing import print_line
from albert_tf.options.flags import takes
from albert_tf.options.inference import EvaluateOptions, TokenizeOptions
from albert_tf.runtime.engines import find_export, read_packed
from albert_tf.runtime.evaluation import Evaluation
from albert_tf.runtime.predictor import load
from albert_tf.schema.card import Card
from albert_tf.schema.config import PRESETS, AlbertConfig
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import MINI, locate
from albert_tf.tables.columns import Columns
from albert_tf.tables.folders import as_sources
from albert_tf.tables.rows import as_source
from albert_tf.tasks import tasks_of
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, make_row
from albert_tf.text.loading import open_tokenizer


@takes(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Mapping[str, Any]:
    predictor = load(options.model, options.task, pair=options.pair, abstain=options.abstain)
    columns = predictor.columns(options.columns)
    asked = Evaluation(as_sources(options.data), columns, options.max_examples, options.report, options.force)
    return predictor.evaluate_as(asked, options.against, options.out)


def tokenize(options: TokenizeOptions, as_json: bool) -> None:
    path = find_export(Path(options.model))
    tokenizer = read_packed(path)[1] if path else open_tokenizer(locate(options.model, weights=False))
    examples: Iterable[Example] = [Example(options.text or "", options.text_b)]
    if options.input is not None:
        examples = Task(tokenizer, Card()).reader.read_inputs(as_source(options.input), Columns.of(options.columns))
    for each in examples:
        second = None if each.text_b is None else tokenizer.encode(each.text_b)
        ids = make_row(tokenizer.special, tokenizer.encode(each.text), second, sys.maxsize, tokenizer.separators).ids
        tokens = tokenizer.tokens(ids)
        plain = f"{' '.join(tokens)}\t{' '.join(map(str, ids))}"
        print_line(json.dumps({"ids": ids, "pieces": tokens}) if as_json else plain)


def info(model: str) -> dict[str, Any]:
    about: dict[str, Any] = {}
    if model in PRESETS and model != MINI and not Path(model).exists():
        config = PRESETS[model]
    elif path := find_export(Path(model)):
        description = read_packed(path)[0]
        config, card = AlbertConfig.from_json(description["config"]), Card.from_json(description, path)
        about = {"export": description["export"], "labels": list(card.labels), "min_score": card.min_score}
    else:
        folder = ModelFolder.open(model)
        config, about = folder.config, {"tasks": list(tasks_of(folder.card)), "labels": list(folder.card.labels)}
        about["min_score"] = folder.card.min_score

    def count(**changes: Any) -> int:
        return sum(dataclasses.replace(config, **changes).parameter_counts().values())

    return {
        "parameters": count(),
        "breakdown": config.parameter_counts(),
        "saved_by_factorizing": count(embedding_size=config.hidden_size, embedding_projection=False) - count(),
        "saved_by_sharing": count(sharing="none") - count(),
        "shape": {
            "layers": config.num_hidden_layers,
            "hidden": config.hidden_size,
            "embedding": config.embedding_size,
            "heads": config.num_attention_heads,
            "feed_forward": config.intermediate_size,
            "vocabulary": config.vocab_size,
        },
        **{name: value for name, value in about.items() if value},
    }
