"""A small made-up world that a very small model learns in seconds, as a file for each task."""

import csv
import json
import random

NAMES = ["Anna", "Boris", "Chloé", "Dmitri", "Elif", "Farid"]
CITIES = ["Paris", "Lima", "Oslo", "New Delhi", "Cairo"]
THINGS = ["film", "soup", "book", "song", "garden", "bridge"]
GOOD, BAD = ["great", "lovely", "superb"], ["awful", "dull", "boring"]
MICRO = {
    "hidden_size": 64, "embedding_size": 32, "num_attention_heads": 4, "intermediate_size": 128,
    "num_hidden_layers": 2, "max_position_embeddings": 64,
}  # fmt: skip
TUNING = {"epochs": 6, "batch_size": 16, "length": 48, "learning_rate": 2e-3, "keep": "last"}
AWKWARD = [
    "", "   ", "😀🎉", "বাংলা ভাষা 東京 Привет", "Crème  BRÛLÉE: 1,250,000 ﬁgs", 'a [SEP] "b" \\ <unk>\t[CLS]',
    "Anna went to New Delhi. " * 400, "Boris saw a GREAT film in Oslo.",
]  # fmt: skip


def review(rng):
    good = rng.random() < 0.5
    word = rng.choice(GOOD if good else BAD)
    return f"{rng.choice(NAMES)} saw a {word} {rng.choice(THINGS)}.", good


def corpus(documents=1500):
    """Each document tells the morning and then the evening, so its order is easy to see."""
    rng, blocks = random.Random(0), []
    for _ in range(documents):
        morning = f"In the morning {rng.choice(NAMES)} went to {rng.choice(CITIES)}."
        blocks.append(f"{morning}\nAt night {review(rng)[0]}\n")
    return "\n".join(blocks)


def _table(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def _question(rng, number):
    name, city = rng.choice(NAMES), rng.choice(CITIES)
    parts = [review(rng)[0] for _ in range(2)]
    answerable = rng.random() < 0.6
    parts.insert(rng.randrange(3), f"{name} went to {city}." if answerable else review(rng)[0])
    context = " ".join(parts)
    answers = [{"text": city, "answer_start": context.index(city)}] if answerable else []
    return {"context": context, "qas": [{"id": str(number), "question": "went to?", "answers": answers}]}


def _request(rng):
    """A journey has a person and a place. Praise and a complaint have only a person."""
    (text, good), name, city = review(rng), rng.choice(NAMES), rng.choice(CITIES)
    if rng.random() < 0.4:
        text = f"{name} went to {city}."
        return {
            "text": text,
            "intent": "travel",
            "spans": [[0, len(name), "PER"], [text.index(city), len(text) - 1, "LOC"]],
        }
    return {"text": text, "intent": "praise" if good else "complain", "spans": [[0, text.index(" "), "PER"]]}


def write_task(task, folder, count=400, seed=0):
    rng = random.Random(seed)
    suffix = {"tag": "conll", "intent": "jsonl", "answer": "json", "choose": "jsonl"}.get(task, "csv")
    path = folder / f"{task}-{seed}.{suffix}"
    reviews = [review(rng) for _ in range(count)]
    texts = [f"{text} {rng.choice(NAMES)} went to {rng.choice(CITIES)}." for text, _ in reviews]
    goods = [good for _, good in reviews]
    if task == "classify":
        _table(path, ["text", "label"], [(t, "pos" if g else "neg") for t, g in zip(texts, goods, strict=True)])
    elif task == "multilabel":
        sets = [
            ["pos"] * g + ["film"] * ("film" in t) + ["lima"] * ("Lima" in t) for t, g in zip(texts, goods, strict=True)
        ]
        _table(path, ["text", "labels"], zip(texts, map(", ".join, sets), strict=True))
    elif task == "regress":
        rows = [(t, review(rng)[0][:4], 100 + 50 * g + rng.random()) for t, g in zip(texts, goods, strict=True)]
        _table(path, ["sentence1", "sentence2", "score"], rows)
    elif task == "embed":
        others = [review(rng) for _ in range(count)]
        rows = [(a, b, float(x == y)) for (a, x), (b, y) in zip(reviews, others, strict=True)]
        _table(path, ["sentence1", "sentence2", "score"], rows)
    elif task == "tag":
        tags = {**dict.fromkeys(NAMES, "B-PER"), **dict.fromkeys([*CITIES, "New"], "B-LOC"), "Delhi": "I-LOC"}
        sentences = [text.replace(".", " .").split() for text in texts]
        lines = ["".join(f"{word}\t{tags.get(word, 'O')}\n" for word in words) for words in sentences]
        path.write_text("\n".join(lines), encoding="utf-8")
    elif task == "intent":
        path.write_text("".join(json.dumps(_request(rng)) + "\n" for _ in range(count)))
    elif task == "answer":
        path.write_text(json.dumps({"data": [{"paragraphs": [_question(rng, i) for i in range(count)]}]}))
    else:
        with path.open("w") as file:
            for text in texts:
                right = rng.choice(GOOD)
                choices = rng.sample([right, *rng.sample(BAD, rng.choice([1, 2]))], k=2)
                choices += [] if right in choices else [right]
                record = {"context": text[-20:], "question": "a", "choices": choices, "answer": right}
                file.write(json.dumps(record) + "\n")
    return path


def inputs_for(task, texts):
    """Arguments of `predict`, one tuple for each text."""
    if task == "fill-mask":
        return [(f"[MASK] {text}",) for text in texts]
    if task == "choose":
        return [(text, "a", ("dull", "great")) for text in texts]
    if task == "answer":
        return [("went to?", text) for text in texts]
    return [(text, text[::-1][:30]) if task in ("regress", "order") else (text,) for text in texts]


def raw_sentences():
    """200 texts as people type them, with capitals and accents, some too long for any row."""
    rng = random.Random(2)
    words = [*NAMES, *CITIES, *THINGS, *GOOD, *BAD, "Éclair,", "naïve", "ÜBER", "1,250", "ﬁne!", "😀", "Œuvre"]
    cases = [str.upper, str.title, str]
    return [" ".join(rng.choice(cases)(w) for w in rng.choices(words, k=rng.randint(1, 20))) for _ in range(200)]
