"""Training steps in transformers on PyTorch, as its Trainer makes them: autocast, clipping and fused AdamW."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.batches import Arrays

NAMES = {"ids": "input_ids", "mask": "attention_mask", "segment_ids": "token_type_ids", "label": "labels"}


def _trainer(kind: Any, config: dict[str, Any], precision: str, device: str) -> Callable[[dict[str, Any]], Any]:
    model = kind(transformers.AlbertConfig(**config)).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step(inputs: dict[str, Any]) -> Any:
        with torch.autocast(device, getattr(torch, precision), enabled=precision != "float32"):
            loss = model(**inputs).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def _tensors(batch: Arrays, device: str) -> dict[str, Any]:
    return {theirs: torch.tensor(batch[ours]).long().to(device) for ours, theirs in NAMES.items() if ours in batch}


def classification_step(config: dict[str, Any], precision: str) -> Callable[[Arrays], Any]:
    step = _trainer(transformers.AlbertForSequenceClassification, config, precision, "cpu")
    return lambda batch: step(_tensors(batch, "cpu"))


def pretraining_step(config: dict[str, Any], batch: Arrays, precision: str, device: str = "cpu") -> Callable[[], Any]:
    labels = np.full_like(batch["ids"], -100)
    np.put_along_axis(labels, batch["positions"], batch["words"], axis=1)
    inputs = _tensors({**batch, "label": labels}, device)
    inputs["sentence_order_label"] = torch.tensor(batch["swapped"]).long().to(device)
    step = _trainer(transformers.AlbertForPreTraining, config, precision, device)
    return lambda: step(inputs)
