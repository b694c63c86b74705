"""Initial weights with which each attention head already attends to a neighbouring token.

With the usual initial weights, a small ALBERT stays at the unigram loss for a long time. Its attention is uniform, so
no gradient tells positions apart. Only the initial values change, and the architecture stays standard.
"""

import numpy as np

from albert_tf.modeling.backbone import AlbertBackbone, sinusoids

CHANNELS = 16  # the most embedding channels that start with nothing but the position
PEAK = 6.0  # an attention head's initial score for its neighbour
CARRIED = 0.5  # a value or output matrix starts by passing on at least this share of its input's scale


def start_at_neighbours(backbone: AlbertBackbone, peak: float = PEAK) -> None:
    config, embeddings = backbone.config, backbone.embeddings
    heads, size = config.num_attention_heads, config.head_size
    _strengthen_values(backbone)
    offsets = [(-1, 1, -2, 2)[head % 4] for head in range(heads)]
    if config.position_embedding_type == "relative":
        table, limit = embeddings.distances.numpy(), config.max_relative_distance
        table[limit + np.clip(offsets, -limit, limit), range(heads)] = peak / 2
        embeddings.distances.assign(table)
        return
    count = min(CHANNELS, config.embedding_size // 4 * 2, config.hidden_size // 4 * 2, size // 2 * 2)
    if count < 4:
        return
    if config.position_embedding_type == "absolute":
        frequencies, amplitude = np.geomspace(2.0, 0.05, count // 2), 2**0.5 * config.initializer_range
        table = embeddings.positions.numpy() * 0.1
        table[:, :count] = amplitude * sinusoids(len(table), frequencies)
        embeddings.positions.assign(table)
    else:
        frequencies = 1e-4 ** (np.arange(0, count, 2) / config.embedding_size)
    for weight, keep in ((embeddings.words, 1.0), (embeddings.segments, 0.5)):
        table = weight.numpy() * keep
        table[:, :count] = 0
        weight.assign(table)
    if config.projects:  # the projection outputs unit scale, as the block gets in every later layer
        kernel = backbone.projection.kernel.numpy()
        kernel /= kernel.std() * (len(kernel) - count) ** 0.5
        kernel[:count], kernel[:, :count] = 0, 0
        kernel[:count, :count] = np.eye(count)
        backbone.projection.kernel.assign(kernel)

    gain = (peak * size**0.5 / count) ** 0.5
    for attention in backbone.attentions:
        query, key = attention.query.kernel.numpy(), attention.key.kernel.numpy()
        for head, offset in enumerate(offsets):
            columns = slice(head * size, head * size + count)
            query[:count, columns], key[:count, columns] = gain * _shift(frequencies, offset), gain * np.eye(count)
        attention.query.kernel.assign(query)
        attention.key.kernel.assign(key)


def _strengthen_values(backbone: AlbertBackbone) -> None:
    """Scales up the value and output matrices of a narrow block.

    The usual initial scale suits a width of 768. In a narrow block, it would pass on almost nothing of the neighbour.
    """
    config = backbone.config
    gain = max(CARRIED / (config.initializer_range * np.sqrt(config.hidden_size)), 1.0)
    for attention in backbone.attentions:
        for layer in (attention.value, attention.dense):
            layer.kernel.assign(gain * layer.kernel.numpy())


def _shift(frequencies: np.ndarray, offset: int) -> np.ndarray:
    """Returns the rotation that turns the sinusoids of position p into those of p + offset."""
    matrix = np.zeros((2 * len(frequencies),) * 2)
    for index, angle in enumerate(frequencies * offset):
        pair = slice(2 * index, 2 * index + 2)
        matrix[pair, pair] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return matrix
