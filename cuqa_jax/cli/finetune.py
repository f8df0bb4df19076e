"""`cuqa finetune` and `cuqa experiment`."""

from cuqa_jax.cli.command import Command

COMMANDS: dict[str, Command] = {}
