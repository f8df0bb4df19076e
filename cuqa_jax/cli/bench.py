"""`cuqa bench`."""

import json

from cuqa_jax.cli.command import Command
from cuqa_jax.cli.options import Options


def bench(options: Options) -> None:
    """Measure speed and accuracy on this machine, and print one JSON object for each benchmark."""
    from cuqa_jax.bench import suite

    for result in suite.run(options.arguments, options["data_dir"], options["model"]):
        print(json.dumps(result), flush=True)


COMMANDS = {"bench": Command(bench, (), ("data_dir", "model"), "[BENCHMARK...]")}
