"""`cuqa bench`."""

import json

from cuqa_jax.cli.command import Command
from cuqa_jax.cli.options import Flag, Options


def bench(options: Options) -> None:
    """Measure speed and accuracy on this machine, and print one JSON object for each benchmark."""
    from cuqa_jax.bench import suite

    for result in suite.run(options.arguments, options["data_dir"], options["model"], options["out"]):
        print(json.dumps(result), flush=True)


COMMANDS = {
    "bench": Command(
        bench,
        (),
        ("data_dir", "model", "out"),
        "[BENCHMARK...]",
        own={"out": Flag(str, "A folder that keeps the peer's slow update, for later runs.")},
    )
}
