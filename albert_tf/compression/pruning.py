"""A pruned copy of a model: fewer layers, heads, feed-forward units and tokens."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Linear, TransformerEncoder
from albert_tf.modeling.weights import weights_by_name
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.folder import EXITS

LAYER_OVERHEAD = 300  # the time of a layer's norms and rounding, in multiply-adds for each hidden channel
RIDGE = 0.01


@dataclass
class Usage:
    """Of the inputs of one matrix, over all layers."""

    importance: np.ndarray  # of each head or unit
    gram: np.ndarray  # of the inputs, and a last one that is always 1


@dataclass
class BlockUsage:
    heads: Usage
    units: Usage


def _cost(config: AlbertConfig, reads_all: bool) -> float:
    """Multiply-adds for one token. Where a head reads [CLS] alone, the last layer needs only keys and values."""
    hidden = config.hidden_size
    block = hidden * (4 * config.attention_size + 2 * config.intermediate_size + LAYER_OVERHEAD)
    return (config.num_hidden_layers - 1) * block + (block if reads_all else 2 * hidden * config.attention_size)


def narrowed(config: AlbertConfig, layers: int, speedup: float, reads_all: bool) -> AlbertConfig:
    """The widest block that is `speedup` times cheaper with that many layers."""
    step = min(64, config.intermediate_size // 16 or 1)
    for units in range(config.intermediate_size, 0, -step):
        heads = max(round(config.num_attention_heads * units / config.intermediate_size), 1)
        pruned = dataclasses.replace(
            config,
            num_hidden_layers=layers,
            num_hidden_groups=min(config.num_hidden_groups, layers),
            num_attention_heads=heads,
            intermediate_size=units,
            head_dim=config.head_size,
        )
        if _cost(pruned, reads_all) * speedup <= _cost(config, reads_all):
            break
    return pruned


def is_narrower(student: AlbertConfig, teacher: AlbertConfig) -> bool:
    return (student.attention_size, student.intermediate_size) != (teacher.attention_size, teacher.intermediate_size)


def copy_pruned(teacher: TaskModel, student: TaskModel, usages: list[BlockUsage], tokens: np.ndarray) -> None:
    """Gives `student` the words `tokens` and the first blocks of `teacher`: whole, or as much as `usages` keep."""
    embeddings = teacher.backbone.embeddings
    changed = {id(embeddings.words): embeddings.words.numpy()[tokens]}
    for block, usage in zip(teacher.backbone.blocks, usages, strict=False):
        changed |= _pruned_block(block, usage, student.config)
    if usages and student.config.position_embedding_type == "relative":  # one table for all blocks
        kept_heads = _most_important(usages[0].heads, student.config.num_attention_heads)
        changed[id(embeddings.distances)] = embeddings.distances.numpy()[:, kept_heads]
    sources = weights_by_name(teacher)
    factorized = []
    if student.config.embedding_size != teacher.config.embedding_size:  # those are left to `factorize`
        own = student.backbone
        factorized = [id(w) for w in (*own.embeddings.weights, *own.projection.weights) if w.name != "distances"]
    for name, target in weights_by_name(student).items():
        if id(target) not in factorized and not name.startswith(EXITS):
            target.assign(changed.get(id(sources[name]), sources[name].numpy()))


def _most_important(usage: Usage, count: int) -> np.ndarray:
    return np.sort(np.argsort(-usage.importance)[:count])


def _pruned_block(block: TransformerEncoder, usage: BlockUsage, config: AlbertConfig) -> dict[int, np.ndarray]:
    """The new value of each weight that changes, by the `id` of the teacher's."""
    kept_heads = _most_important(usage.heads, config.num_attention_heads)
    channels = (kept_heads[:, None] * config.head_size + np.arange(config.head_size)).ravel()
    kept_units = _most_important(usage.units, config.intermediate_size)
    attention, feed, changed = block.attention, block.feed_forward, {}
    for layer in (attention.query, attention.key, attention.value, feed.widen):
        for weight in layer.weights:
            changed[id(weight)] = weight.numpy()[..., kept_units if layer is feed.widen else channels]
    for layer, kept, inputs in ((attention.dense, channels, usage.heads), (feed.narrow, kept_units, usage.units)):
        changed[id(layer.kernel)], changed[id(layer.bias)] = _refitted(layer, kept, inputs.gram)
    return changed


def _refitted(layer: Linear, kept: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By least squares, the kept inputs take over what they can of the output of the dropped ones."""
    weights = np.vstack([layer.kernel.numpy(), layer.bias.numpy()])
    kept = np.append(kept, len(gram) - 1)
    inner = gram[np.ix_(kept, kept)]
    pull = np.diag(RIDGE * inner.diagonal() + 1e-6)  # towards the weights as they were
    fitted = np.linalg.solve(inner + pull, gram[kept] @ weights + pull @ weights[kept])
    return fitted[:-1], fitted[-1]
