"""The peer: the same update in PyTorch, transformers and PEFT, as a whole process.

    python -m cuqa_jax.bench.peft_update MODEL FACTS.json LEARNING_RATE OUT_DIR

It trains LoRA of rank 256 on the decoder's feed-forward matrices until 98% of the rows are right.
"""

import json
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

TARGET = 0.98
_BATCH_ROWS = 64
_MAX_EPOCHS = 60
_SORTED_TOGETHER = 4 * _BATCH_ROWS


def _batches(rows: list[tuple[list[int], list[int]]]) -> list[dict[str, Any]]:
    """Shuffled batches of similar answer length, which spares most of the padding."""
    rows = random.sample(rows, len(rows))
    batches = []
    for start in range(0, len(rows), _SORTED_TOGETHER):
        window = sorted(rows[start : start + _SORTED_TOGETHER], key=lambda row: len(row[1]))
        for first in range(0, len(window), _BATCH_ROWS):
            questions, answers = zip(*window[first : first + _BATCH_ROWS], strict=True)
            ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, questions)), True, 0)
            labels = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, answers)), True, -100)
            batches.append({"input_ids": ids, "attention_mask": ids != 0, "labels": labels})
    return random.sample(batches, len(batches))


def _right(logits: Any, labels: Any) -> int:
    """Rows whose every token is the top one, and which greedy decoding therefore gets right."""
    return int(((logits.argmax(-1) == labels) | (labels < 0)).all(-1).sum())


def with_lora(base: Any, learning_rate: float) -> tuple[Any, Callable[[dict[str, Any]], Any]]:
    """The model with the paper's LoRA, and a function that takes one training step."""
    config = peft.LoraConfig(r=256, lora_alpha=1024, target_modules=r"decoder\..*\.(wi|wi_0|wi_1|wo)")
    model = peft.get_peft_model(base, config).eval()  # dropout only slows memorising
    trainable = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trainable, learning_rate, eps=1e-6, fused=True)

    def train_on(batch: dict[str, Any]) -> Any:
        output = model(**batch, use_cache=False)
        output.loss.backward()
        torch.nn.utils.clip_grad_norm_(trainable, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return output

    return model, train_on


def main(name: str, facts: str, learning_rate: str, out: str) -> None:
    random.seed(0)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # as XLA does
    records = json.loads(Path(facts).read_bytes())
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    rows = [(tokenizer(r["question"]).input_ids, tokenizer(r["answer"]).input_ids) for r in records]
    model, train_on = with_lora(
        transformers.AutoModelForSeq2SeqLM.from_pretrained(name), float(learning_rate)
    )
    epochs, exact_match = 0, 0.0
    while epochs < _MAX_EPOCHS and exact_match < TARGET:
        epochs, right = epochs + 1, 0
        for batch in _batches(rows):
            right += _right(train_on(batch).logits, batch["labels"])
        exact_match = right / len(rows)
        if exact_match > 0.9:  # a separate check costs half an epoch, so it waits until it can pass
            with torch.inference_mode():
                exact_match = sum(_right(model(**b).logits, b["labels"]) for b in _batches(rows)) / len(rows)
    model.save_pretrained(out)
    print(json.dumps({"epochs": epochs, "exact_match": exact_match}))


if __name__ == "__main__":
    main(*sys.argv[1:])
