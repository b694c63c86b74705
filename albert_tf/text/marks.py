"""The marks in an ALBERT vocabulary."""

SPECIAL_PIECES = ("<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]")  # its first five
WORD_START = "▁"
SELF_NORMALISING = "albert_tf"  # the name of the normaliser in a file that needs nothing else
