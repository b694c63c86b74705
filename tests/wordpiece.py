"""A small WordPiece vocabulary for the toy world, and BERTs with random weights that use it."""

import string

from albert_tf.modeling.weights import save_folder
from albert_tf.text.wordpiece_tokenizer import Normalisation, WordPieceTokenizer
from tests import toy
from tests.checks import random_model

CASED = Normalisation(do_lower_case=False, strip_accents=False)


def tokenizer(normalisation=None):
    letters = [*string.ascii_letters, *string.digits, *"éßıσςাল", "\u1112", "\u1161"]
    words = " ".join([*toy.NAMES, *toy.CITIES, *toy.THINGS, *toy.GOOD, *toy.BAD, "went to saw"]).lower().split()
    tokens = ["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *"東京。", *letters]
    tokens += [*words, *(f"##{letter}" for letter in letters), "##ing"]
    return WordPieceTokenizer(tokens, normalisation or Normalisation())


def saved_bert(folder, card=None, family="bert", normalisation=None, **changes):
    words = tokenizer(normalisation)
    shape = {
        "sharing": "none",
        "embedding_size": toy.MICRO["hidden_size"],
        "hidden_act": "gelu",
        "num_hidden_layers": 2,
    }
    save_folder(random_model(card, family=family, vocab_size=len(words), **shape | changes), words, folder)
    return folder
