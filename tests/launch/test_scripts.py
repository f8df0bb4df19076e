import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest


def test_the_scripts_pass_shellcheck():
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    shellcheck = shutil.which("shellcheck", path=path) or pytest.skip("needs shellcheck")
    scripts = sorted((Path(__file__).parents[2] / "launch").iterdir())
    result = subprocess.run([shellcheck, "--external-sources", *scripts], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("script", ["tpu_machine.sh", "tpu.sh", "gpu.sh"])
@pytest.mark.parametrize("arguments", [[], ["--help"], ["run"]])
def test_an_incomplete_command_shows_the_help(machine, script, arguments):
    result = machine.launch(script, *arguments)
    assert result.returncode == 2
    assert f"Usage: {script}" in result.stderr and "shellcheck" not in result.stderr
