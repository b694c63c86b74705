"""The marks in an ALBERT vocabulary, and the names of Hugging Face's tokenizer files."""

SPECIAL_TOKENS = ("<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]")  # the first five tokens of an ALBERT vocabulary
XLM_R_TOKENS = ("<pad>", "<unk>", "<s>", "</s>", "<mask>")  # the same five in XLM-R's vocabulary, at other places
WORD_START = "▁"
SELF_NORMALISING = "albert_tf"  # the name of the normaliser in a file that needs nothing else
LONGEST_WORD = 100  # characters; to WordPiece, a longer word is one unknown token

SETTINGS, DESCRIPTION, TOKEN_LIST = "tokenizer_config.json", "tokenizer.json", "vocab.txt"
