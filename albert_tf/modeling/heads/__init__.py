"""One ordinary Keras model for each task: the backbone with a head, which defines the outputs and the losses."""

from albert_tf.modeling.heads.answer import AlbertAnswerer
from albert_tf.modeling.heads.base import HEADS, TaskModel
from albert_tf.modeling.heads.choose import AlbertChooser
from albert_tf.modeling.heads.classify import AlbertClassifier
from albert_tf.modeling.heads.embed import AlbertEmbedder
from albert_tf.modeling.heads.intent import AlbertIntentClassifier
from albert_tf.modeling.heads.multilabel import AlbertMultilabelClassifier
from albert_tf.modeling.heads.pretrain import AlbertPretrainer
from albert_tf.modeling.heads.regress import AlbertRegressor
from albert_tf.modeling.heads.tag import AlbertTagger
from albert_tf.schema.card import PRETRAIN, Card
from albert_tf.schema.config import AlbertConfig

HEADS |= {
    PRETRAIN: AlbertPretrainer,
    "classify": AlbertClassifier,
    "multilabel": AlbertMultilabelClassifier,
    "regress": AlbertRegressor,
    "tag": AlbertTagger,
    "intent": AlbertIntentClassifier,
    "answer": AlbertAnswerer,
    "choose": AlbertChooser,
    "embed": AlbertEmbedder,
}


def new_model(config: AlbertConfig, card: Card, dtype: str = "float32") -> TaskModel:
    return HEADS[card.task](config, card, dtype=dtype)
