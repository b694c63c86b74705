"""Training steps in transformers on PyTorch, as its Trainer makes them: autocast, clipping and fused AdamW."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.batches import Arrays, spread, tokens_per_second, workload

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


def pretraining_step(config: dict[str, Any], batch: Arrays, precision: str, device: str = "cpu") -> Callable[[], Any]:
    labels = np.full_like(batch["ids"], -100)
    np.put_along_axis(labels, batch["positions"], batch["words"], axis=1)
    inputs = _tensors({**batch, "label": labels}, device)
    inputs["sentence_order_label"] = torch.tensor(batch["swapped"]).long().to(device)
    step = _trainer(transformers.AlbertForPreTraining, config, precision, device)
    return lambda: step(inputs)


def speed(kind: str, config: dict[str, Any], precision: str, plan: Any = None) -> float:
    batches = workload(kind, config["vocab_size"], plan)
    if kind == "pretrain":
        prepared = pretraining_step(config, batches[0], precision)
        return tokens_per_second(lambda _: prepared(), batches)
    step = _trainer(transformers.AlbertForSequenceClassification, config, precision, "cpu")
    return tokens_per_second(lambda batch: step(_tensors(batch, "cpu")), batches)


def speed_on_rows(config: dict[str, Any], precision: str, rows: list[list[int]], size: int, grouped: bool) -> float:
    from transformers.trainer_pt_utils import get_length_grouped_indices

    torch.manual_seed(0)
    order = get_length_grouped_indices(list(map(len, rows)), size) if grouped else torch.randperm(len(rows)).tolist()
    plan = [[rows[index] for index in order[start : start + size]] for start in range(0, len(rows) - size, size)]
    return speed("classify", config, precision, spread(plan))
