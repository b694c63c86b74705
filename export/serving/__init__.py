"""The SavedModel, with its tokenizer and decoders in TensorFlow ops."""
