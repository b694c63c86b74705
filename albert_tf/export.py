from pathlib import Path  # In a checkout, this makes the top-level export/ folder `albert_tf.export`.

__path__ = [str(Path(__file__).resolve().parent.parent / "export")]
