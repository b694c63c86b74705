"""ALBERT in TensorFlow/Keras, from raw text to a phone.

`__init__.pyi` lists the public API. Each name is imported on first use, so `import albert_tf` does not load TensorFlow.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
