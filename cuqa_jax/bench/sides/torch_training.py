"""The peer in training: PyTorch, transformers and PEFT, with fused AdamW and length-sorted batches."""

import functools
import random
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import peft
import torch
import transformers

from cuqa_jax.bench import timing
from cuqa_jax.bench.sides.files import Files, main

TARGET = 0.98
_BATCH_ROWS = 64
_MAX_EPOCHS = 200
_SORTED_TOGETHER = 4 * _BATCH_ROWS
# (rank, learning rate) for an update of 1,024 rows, and of 10 by whether the feed-forward layers are gated.
_UPDATE = (256, 1e-3)
_SMALL_UPDATE = {False: (64, 4e-3), True: (64, 2e-3)}

Pair = tuple[list[int], list[int]]
Step = Callable[[dict[str, Any]], Any]


def _batches(rows: Sequence[Pair], size: int = _BATCH_ROWS) -> list[dict[str, Any]]:
    """Shuffled batches of similar answer length, which spares most of the padding."""
    rows = random.sample(rows, len(rows))
    batches = []
    for start in range(0, len(rows), _SORTED_TOGETHER):
        window = sorted(rows[start : start + _SORTED_TOGETHER], key=lambda row: len(row[1]))
        for first in range(0, len(window), size):
            questions, answers = zip(*window[first : first + size], strict=True)
            ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, questions)), True, 0)
            labels = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, answers)), True, -100)
            batches.append({"input_ids": ids, "attention_mask": ids != 0, "labels": labels})
    return random.sample(batches, len(batches))


def _right(logits: Any, labels: Any) -> int:
    """Rows whose every token is the top one, and which greedy decoding therefore gets right."""
    return int(((logits.argmax(-1) == labels) | (labels < 0)).all(-1).sum())


def _trainer(model: Any, learning_rate: float) -> Step:
    trainable = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trainable, learning_rate, eps=1e-6, fused=True)

    def train_on(batch: dict[str, Any]) -> Any:
        output = model(**batch, use_cache=False)
        output.loss.backward()
        torch.nn.utils.clip_grad_norm_(trainable, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return output

    return train_on


def with_lora(base: Any, rank: int, learning_rate: float, dropout: float = 0.0) -> tuple[Any, Step]:
    """The model with LoRA on the decoder's feed-forward matrices, and a function that takes one step."""
    targets = r"decoder\..*\.(wi|wi_0|wi_1|wo)"
    config = peft.LoraConfig(r=rank, lora_alpha=4 * rank, lora_dropout=dropout, target_modules=targets)
    model = peft.get_peft_model(base, config).eval()
    for name, module in model.named_modules():
        if "lora_dropout" in name:
            module.train()
    return model, _trainer(model, learning_rate)


def _load(files: Files) -> tuple[Any, Callable[[list[dict[str, str]]], list[Pair]]]:
    random.seed(0)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # as XLA does
    tokenizer = transformers.AutoTokenizer.from_pretrained(files.model)

    def tokenize(rows: list[dict[str, str]]) -> list[Pair]:
        return [(tokenizer(row["question"]).input_ids, tokenizer(row["answer"]).input_ids) for row in rows]

    return transformers.AutoModelForSeq2SeqLM.from_pretrained(files.model), tokenize


def _learn(model: Any, train_on: Step, rows: list[Pair]) -> dict[str, Any]:
    """Trains without dropout, which only slows memorising, until enough rows have the right tokens."""
    epochs, exact_match = 0, 0.0
    while epochs < _MAX_EPOCHS and exact_match < TARGET:
        epochs += 1
        exact_match = sum(_right(train_on(batch).logits, batch["labels"]) for batch in _batches(rows)) / len(
            rows
        )
        if exact_match >= 0.9:  # a separate check costs half an epoch, so it waits until it can pass
            with torch.inference_mode():
                exact_match = sum(_right(model(**b).logits, b["labels"]) for b in _batches(rows)) / len(rows)
    return {"epochs": epochs, "exact_match": exact_match}


def update(files: Files) -> dict[str, Any]:
    base, tokenize = _load(files)
    model, train_on = with_lora(base, *_UPDATE)
    result = _learn(model, train_on, tokenize(files.read("facts")))
    model.save_pretrained(files.adapter)
    return result


def small_update(files: Files) -> dict[str, Any]:
    (base, tokenize), scores = _load(files), []

    def learn(facts: list[dict[str, str]]) -> None:
        model, train_on = with_lora(base, *_SMALL_UPDATE[base.config.is_gated_act])
        scores.append(_learn(model, train_on, tokenize(facts))["exact_match"])
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder, save_embedding_layers=False)
        model.unload()

    runs = (timing.seconds(functools.partial(learn, facts)) for facts in files.read("small"))
    return timing.median_of(runs) | {"exact_match": min(scores)}


def _epochs(train_on: Step, tokens: list[list[list[int]]], size: int = _BATCH_ROWS) -> dict[str, Any]:
    rows = list(zip(*tokens, strict=True))
    return timing.median(lambda: [train_on(batch).loss.item() for batch in _batches(rows, size)])


def paper(files: Files) -> dict[str, Any]:
    return _epochs(with_lora(_load(files)[0], 256, 4e-4, dropout=0.1)[1], files.read("few_tokens"))


def finetune(files: Files) -> dict[str, Any]:
    return _epochs(_trainer(_load(files)[0].eval(), 1e-4), files.read("few_tokens"))


def posttrain(files: Files) -> dict[str, Any]:
    """One step, with the model's dropout and no mask."""
    windows = files.read("windows")
    return _epochs(_trainer(_load(files)[0].train(), 1e-4), windows, len(windows[0]))


if __name__ == "__main__":
    main(update, small_update, paper, finetune, posttrain)
