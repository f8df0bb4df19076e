"""The peer's side of the accelerator benchmark: python -m cuqa_jax.bench.large_peft"""

import json
from typing import Any

import torch
import transformers

from cuqa_jax.bench import workload
from cuqa_jax.bench.sides.torch_training import with_lora


def measure() -> dict[str, Any]:
    on_gpu = torch.cuda.is_available()
    device, dtype = ("cuda", torch.bfloat16) if on_gpu else ("cpu", torch.float32)
    torch.set_flush_denormal(True)
    config = transformers.T5Config(d_model=1024, d_ff=4096, num_heads=16, num_layers=24)
    config.decoder_start_token_id = 0
    with torch.device(device):
        model, train_on = with_lora(transformers.T5ForConditionalGeneration(config).to(dtype), 256, 4e-4)
    count = workload.BATCH_ROWS * workload.scale(on_gpu)
    questions, answers = (
        torch.tensor(workload.sequences(count, length), device=device).split(workload.BATCH_ROWS)
        for length in (workload.QUESTION_TOKENS, workload.ANSWER_TOKENS)
    )

    def train() -> int:
        with torch.autocast(device, dtype, enabled=on_gpu):
            losses = [
                train_on({"input_ids": q, "labels": a}).loss.detach()
                for q, a in zip(questions, answers, strict=True)
            ]
        losses[-1].item()  # waits for the GPU
        return count

    def answer() -> int:
        with torch.inference_mode(), torch.autocast(device, dtype, enabled=on_gpu):
            return sum(
                len(model.generate(input_ids=q, max_new_tokens=workload.ANSWER_TOKENS).cpu())
                for q in questions
            )

    return {
        "device": torch.cuda.get_device_name() if on_gpu else "cpu",
        "dtype": str(dtype).removeprefix("torch."),
        "answers_per_second": workload.per_second(answer),
        "training_rows_per_second": workload.per_second(train),
        "device_peak_gb": round(torch.cuda.max_memory_allocated() / 1e9, 2) if on_gpu else None,
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
