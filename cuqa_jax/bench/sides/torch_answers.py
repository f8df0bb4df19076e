"""The peer in answering: transformers, with PEFT's adapter merged. It is told which questions need it."""

from typing import Any

import peft
import torch
import transformers

from cuqa_jax.bench import timing
from cuqa_jax.bench.sides.files import Files, main
from cuqa_jax.rows import MAX_ANSWER_TOKENS

# By whether the feed-forward layers are gated: the best for t5-small and for flan-t5-base.
_BATCH_ROWS = {False: 128, True: 32}


def _models(files: Files) -> dict[str, Any]:
    base, other = (transformers.AutoModelForSeq2SeqLM.from_pretrained(files.model) for _ in range(2))
    return {
        "paraphrases": peft.PeftModel.from_pretrained(other, files.adapter).merge_and_unload(),
        "unrelated": base,
    }


def batch(files: Files) -> dict[str, Any]:
    torch.set_flush_denormal(True)
    tokenizer, models = transformers.AutoTokenizer.from_pretrained(files.model), _models(files)
    questions, answers = {name: files.questions(name) for name in models}, dict[str, str]()

    def ask() -> None:
        for name, model in models.items():
            ordered, size = sorted(questions[name], key=len), _BATCH_ROWS[model.config.is_gated_act]
            for start in range(0, len(ordered), size):
                asked = ordered[start : start + size]
                inputs = tokenizer(asked, padding=True, return_tensors="pt")
                with torch.inference_mode():
                    tokens = model.generate(**inputs, max_new_tokens=MAX_ANSWER_TOKENS)
                answers.update(
                    zip(asked, tokenizer.batch_decode(tokens, skip_special_tokens=True), strict=True)
                )

    return timing.median(ask) | {"answers": [answers[q].strip() for name in models for q in questions[name]]}


def convert(files: Files) -> None:
    """Writes both models for CTranslate2."""
    import ctranslate2

    for name, model in _models(files).items():
        folder = files.folder / f"torch-{name}"
        model.save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(files.model).save_pretrained(folder)
        ctranslate2.converters.TransformersConverter(str(folder)).convert(
            str(files.folder / f"ct2-{name}"), force=True
        )


if __name__ == "__main__":
    main(batch, convert)
