"""The TFLite file, with its tokenizer and decoders in TFLite's built-in ops."""
