"""A task with a known best choice: one passage answers, one misleads the LLM, and one is idle."""

import json
import random
import re

from tests import tiny

COLOURS = ["red", "green", "blue", "gold", "pink", "teal"]
WORDS = ["yes", "no", "Does", "this", "passage", "answer", "question", "OPTIONS", "rumour", "says"]


def write_bridge_model(folder):
    """The tiny T5, with sentinel ids in its vocabulary."""
    tiny.write_model(folder, vocab_size=128, num_layers=1, num_decoder_layers=1)
    saved = json.loads((folder / "tokenizer.json").read_text())
    pieces = [f"▁{word}" for word in WORDS] + [f"<extra_id_{i}>" for i in range(20)]
    saved["model"]["vocab"] += [[piece, -5.0] for piece in pieces]
    (folder / "tokenizer.json").write_text(json.dumps(saved))
    return folder


def rows(count, seed):
    draw = random.Random(seed)
    for number in range(count):
        right, wrong, idle = draw.sample(COLOURS, 3)
        passages = [f"the capital is {right}", f"rumour says {wrong}", f"who runs {idle}"]
        question = f"what is the capital of {seed}{number:03}?"
        yield {"question": question, "answer": right, "passages": draw.sample(passages, 3)}


def gullible(prompts):
    """Believes a rumour wherever it stands."""
    found = (re.search(r"rumour says (\w+)", p) or re.search(r"capital is (\w+)", p) for p in prompts)
    return [match[1] if match else "unknown" for match in found]


def write_rows(path, items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items))
    return path
