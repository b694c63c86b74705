"""Fine-tunes a classifier on SST-2 in transformers, with its Trainer: two epochs of 32 rows, at the default rate.

python -m benchmarks.peers.transformers_finetune MODEL TRAIN.tsv.gz FOLDER
"""

import gzip
import sys

import transformers


def main(model: str, train: str, out: str) -> None:
    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model, dtype="float32")
    with gzip.open(train, "rt", encoding="utf-8") as file:
        rows = [line.rstrip("\n").split("\t") for line in file][1:]
    examples = [{**tokenizer(text), "labels": int(label)} for text, label in rows]
    settings = transformers.TrainingArguments(
        out, num_train_epochs=2, per_device_train_batch_size=32, save_strategy="no", disable_tqdm=True
    )
    trainer = transformers.Trainer(network, settings, train_dataset=examples, processing_class=tokenizer)
    trainer.train()
    trainer.save_model(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
