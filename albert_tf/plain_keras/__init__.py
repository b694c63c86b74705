"""For those who train with their own `compile` and `fit`. Importing it lets Keras load our `.keras` files."""

import albert_tf.modeling.heads  # noqa: F401
import albert_tf.modeling.text_encoder  # noqa: F401
