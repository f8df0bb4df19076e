"""`cuqa posttrain`."""

from cuqa_jax.cli.command import Command

COMMANDS: dict[str, Command] = {}
