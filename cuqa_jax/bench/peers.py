"""Our speed beside the peers', one kind of work at a time, on the same model, inputs and cores."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cuqa_jax.bench import timing, updates
from cuqa_jax.bench.flops import Weights
from cuqa_jax.bench.processes import Timed, timed
from cuqa_jax.bench.sides.files import ONE_AT_A_TIME
from cuqa_jax.bench.workspace import Workspace, has_peers
from cuqa_jax.config import PRESETS
from cuqa_jax.model import lora

Result = dict[str, Any]

_TORCH, _PEFT, _CT2 = "PyTorch", "PyTorch + PEFT", "CTranslate2 float32"


def _beside(ours: Result, peers: Mapping[str, Callable[[], Result]], **work: int) -> Result:
    """`work` names how many of what one timed run does."""
    results = {"cuqa_jax": ours} | {name: run() for name, run in peers.items() if has_peers()}
    ours["compile_and_load_seconds"] = round(ours["first_seconds"] - ours["seconds"], 1)
    answers = ours.pop("answers", None)
    for result in results.values():
        result |= {f"{unit}_per_second": round(count / result["seconds"], 1) for unit, count in work.items()}
        if "answers" in result:
            same = [theirs == mine for theirs, mine in zip(result.pop("answers"), answers, strict=True)]
            result["same_answers"] = round(sum(same) / len(same), 3)
    ratios = {name: round(results[name]["seconds"] / ours["seconds"], 2) for name in list(results)[1:]}
    return work | results | {"times_faster": ratios or "no peers: they come with the peers extra"}


def _with_share(space: Workspace, result: Result, flops: int) -> Result:
    return result | {"share_of_matmul_limit": round(flops / result["seconds"] / space.flops_limit, 2)}


def _processes(run: Callable[[], Timed]) -> Result:
    done: list[Timed] = []

    def seconds() -> Iterator[float]:
        while True:
            done.append(run())
            yield done[-1].seconds

    return timing.median_of(seconds()) | {"peak_gb": done[-1].peak_gb}


def update(space: Workspace) -> Result:
    """Whole processes. Our first one has an empty compile cache."""
    files = space.files

    def run() -> Timed:
        shutil.rmtree(files.store, ignore_errors=True)
        flags = f"--store={files.store}", f"--facts={files.folder / 'facts.json'}", f"--model={files.model}"
        return timed("cuqa_jax", "update", *flags, env={"CUQA_CACHE": cache})

    with tempfile.TemporaryDirectory() as cache:
        ours = _processes(run) | updates.quality(files.store, space.taught, space.held_out)
    return _beside(ours, {_PEFT: space.peer_update}, rows=len(space.taught))


def small_update(space: Workspace) -> Result:
    peer = {_PEFT: lambda: space.run("torch_training", "small_update")}
    return _beside(space.run("ours", "small_update"), peer, facts=len(space.files.read("small")[0]))


def _tokens(space: Workspace, name: str) -> tuple[int, int]:
    inputs, targets = (sum(map(len, side)) for side in space.files.read(name))
    return inputs, targets


def paper(space: Workspace) -> Result:
    plugin, arch = PRESETS["paper"].plugin, space.arch
    in_block = sum(
        math.prod(shape)
        for site in lora.shapes(arch, plugin, plugin.rank).values()
        for shape in site.values()
    )
    flops = Weights.of(arch).training_a_plugin(
        *_tokens(space, "few_tokens"), arch.num_decoder_layers * in_block
    )
    ours = _with_share(space, space.run("ours", "paper"), flops)
    return _beside(
        ours, {_PEFT: lambda: space.run("torch_training", "paper")}, rows=len(space.files.read("few"))
    )


def _whole_model(space: Workspace, task: str, data: str) -> Result:
    tokens = _tokens(space, data)
    ours = _with_share(space, space.run("ours", task), 3 * Weights.of(space.arch).forward(*tokens))
    return _beside(ours, {_TORCH: lambda: space.run("torch_training", task)}, tokens=sum(tokens))


def finetune(space: Workspace) -> Result:
    return _whole_model(space, "finetune", "few_tokens")


def posttrain(space: Workspace) -> Result:
    return _whole_model(space, "posttrain", "windows")


def _answering(space: Workspace, task: str, questions: list[str], sides: Mapping[str, str]) -> Result:
    space.prepare_answering()
    ours = space.run("ours", task)
    if task != "stored":  # which needs no matmul
        tokens = (sum(map(len, space.tokenizer.encode(texts))) for texts in (questions, ours["answers"]))
        ours = _with_share(space, ours, Weights.of(space.arch).forward(*tokens))
    peers = {name: lambda side=side: space.run(side, task) for name, side in sides.items()}
    return _beside(ours, peers, questions=len(questions))


def batch(space: Workspace) -> Result:
    questions = space.files.questions("paraphrases") + space.files.questions("unrelated")
    return _answering(space, "batch", questions, {"transformers + PEFT": "torch_answers", _CT2: "ctranslate"})


def latency(space: Workspace) -> Result:
    return _answering(
        space, "latency", space.files.questions("paraphrases")[:ONE_AT_A_TIME], {_CT2: "ctranslate"}
    )


def stored(space: Workspace) -> Result:
    return _answering(space, "stored", space.files.questions("facts"), {"CTranslate2 int8": "ctranslate"})


def command(space: Workspace) -> Result:
    """One unseen paraphrase as a whole process. The peer is kept from asking the hub for news."""
    space.prepare_answering()
    files, script = space.files, Path(__file__).with_name("sides") / "torch_script.py"
    question = files.questions("paraphrases")[0]
    with tempfile.TemporaryDirectory() as cache:
        ours = _processes(
            lambda: timed("cuqa_jax", "ask", f"--store={files.store}", question, env={"CUQA_CACHE": cache})
        )

    def peer() -> Result:
        return _processes(
            lambda: timed(script, files.model, files.adapter, question, env={"HF_HUB_OFFLINE": "1"})
        )

    return _beside(ours, {"transformers + PEFT": peer}, questions=1)


COMPARISONS = {
    work.__name__: work
    for work in (update, small_update, paper, finetune, posttrain, batch, latency, stored, command)
}
