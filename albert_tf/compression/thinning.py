"""A thinner copy of a model with one shared block: fewer passes, heads, feed-forward units and pieces."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from albert_tf.config import AlbertConfig
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Linear

PASS_EXPONENT = 0.45  # of the speed-up, won by fewer passes; width wins the rest
PASS_OVERHEAD = 300  # the time of a pass's norms and rounding, in multiply-adds for each hidden channel
RIDGE = 0.01


@dataclass
class Usage:
    """Of the inputs of one matrix, over all passes."""

    importance: np.ndarray  # of each head or unit
    gram: np.ndarray  # of the inputs, and a last one that is always 1


def _cost(config: AlbertConfig, reads_all: bool) -> float:
    """Multiply-adds for one piece. Where a head reads [CLS] alone, the last pass needs only keys and values."""
    hidden = config.hidden_size
    block = hidden * (4 * config.attention_size + 2 * config.intermediate_size + PASS_OVERHEAD)
    return (config.num_hidden_layers - 1) * block + (block if reads_all else 2 * hidden * config.attention_size)


def shape_for(config: AlbertConfig, speedup: float, reads_all: bool) -> AlbertConfig:
    """The widest block that is `speedup` times cheaper, at the number of passes that suits it."""
    passes = max(round(config.num_hidden_layers / speedup**PASS_EXPONENT), min(config.num_hidden_layers, 2))
    step = min(64, config.intermediate_size // 16 or 1)
    for units in range(config.intermediate_size, 0, -step):
        heads = max(round(config.num_attention_heads * units / config.intermediate_size), 1)
        thin = dataclasses.replace(
            config,
            num_hidden_layers=passes,
            num_attention_heads=heads,
            intermediate_size=units,
            head_dim=config.head_size,
        )
        if _cost(thin, reads_all) * speedup <= _cost(config, reads_all):
            break
    return thin


def copy_thinned(teacher: TaskModel, student: TaskModel, heads: Usage, units: Usage, pieces: np.ndarray) -> None:
    """Gives `student` the most important parts of `teacher`, and the words `pieces`."""
    config = student.config
    kept_heads = np.sort(np.argsort(-heads.importance)[: config.num_attention_heads])
    channels = (kept_heads[:, None] * config.head_size + np.arange(config.head_size)).ravel()
    kept_units = np.sort(np.argsort(-units.importance)[: config.intermediate_size])
    embeddings, block = teacher.backbone.embeddings, teacher.backbone.blocks[0]
    attention, feed = block.attention, block.feed_forward

    changed = {id(embeddings.words): embeddings.words.numpy()[pieces]}
    if config.position_embedding_type == "relative":
        changed[id(embeddings.distances)] = embeddings.distances.numpy()[:, kept_heads]
    for layer in (attention.query, attention.key, attention.value, feed.widen):
        for weight in layer.weights:
            changed[id(weight)] = weight.numpy()[..., kept_units if layer is feed.widen else channels]
    for layer, kept, usage in ((attention.dense, channels, heads), (feed.narrow, kept_units, units)):
        changed[id(layer.kernel)], changed[id(layer.bias)] = _refitted(layer, kept, usage.gram)
    for source, target in zip(teacher.trainable_weights, student.trainable_weights, strict=True):
        target.assign(changed.get(id(source), source.numpy()))


def _refitted(layer: Linear, kept: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By least squares, the kept inputs take over what they can of the output of the dropped ones."""
    weights = np.vstack([layer.kernel.numpy(), layer.bias.numpy()])
    kept = np.append(kept, len(gram) - 1)
    inner = gram[np.ix_(kept, kept)]
    pull = np.diag(RIDGE * inner.diagonal() + 1e-6)  # towards the weights as they were
    fitted = np.linalg.solve(inner + pull, gram[kept] @ weights + pull @ weights[kept])
    return fitted[:-1], fitted[-1]
