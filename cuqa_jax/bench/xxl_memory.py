"""Compiles T5-XXL's training step on this process's devices: python -m cuqa_jax.bench.xxl_memory SHARDS"""

import json
import sys

from cuqa_jax.bench import synthetic
from cuqa_jax.config import PRESETS
from cuqa_jax.sharding import Layout

if __name__ == "__main__":
    settings = PRESETS["paper"].override({"training.rematerialize": True})
    layout = Layout.over(model_shards=int(sys.argv[1]))
    memory = (
        synthetic.traced_step(synthetic.XXL, settings, layout, "bfloat16").lower().compile().memory_analysis()
    )
    sizes = {"arguments_gb": memory.argument_size_in_bytes, "temporaries_gb": memory.temp_size_in_bytes}
    print(
        json.dumps(
            {"mesh": dict(layout.mesh.shape), **{name: round(size / 1e9, 2) for name, size in sizes.items()}}
        )
    )
