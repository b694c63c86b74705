from .compression.command import compress as compress
from .core.errors import AlbertError as AlbertError
from .export.command import export_model as export_model
from .finetuning.command import finetune as finetune
from .finetuning.review import review as review
from .modeling.backbone import AlbertBackbone as AlbertBackbone
from .modeling.keras_nlp_bridge import from_keras_nlp as from_keras_nlp
from .modeling.keras_nlp_bridge import to_keras_nlp as to_keras_nlp
from .modeling.layers import TransformerEncoder as TransformerEncoder
from .modeling.text_encoder import TextEncoder as TextEncoder
from .modeling.weights import load_keras as load_keras
from .plain_keras.api import new_pretrainer as new_pretrainer
from .plain_keras.api import new_task_model as new_task_model
from .plain_keras.api import pretraining_dataset as pretraining_dataset
from .plain_keras.api import save_keras as save_keras
from .pretraining.command import pretrain as pretrain
from .pretraining.prepare import prepare as prepare
from .runtime.predictor import load as load
from .schema.config import AlbertConfig as AlbertConfig

__version__: str
