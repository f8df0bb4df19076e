"""Runs a `cuqa` command, and kills itself just after a chosen call: dying.py MODULE FUNCTION COUNT ARGS..."""

import importlib
import os
import signal
import sys

from cuqa_jax.cli.main import main

module_name, function_name, count, *arguments = sys.argv[1:]
module = importlib.import_module(module_name)
function, calls = getattr(module, function_name), []


def fatal(*args, **kwargs):
    result = function(*args, **kwargs)
    calls.append(None)
    if len(calls) == int(count):
        os.kill(os.getpid(), signal.SIGKILL)
    return result


setattr(module, function_name, fatal)
importlib.import_module("cuqa_jax.training.snapshots").Snapshots.due = True
main(arguments)
