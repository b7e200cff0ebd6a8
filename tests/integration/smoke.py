"""Runs make at the smoke budget."""

from tests.support import run_make
from tools.common.workspace import Workspace


def make_smoke(output_directory, *arguments):
    """Runs make with OUT=`output_directory`, asserts that it succeeds, and returns its workspace."""
    process = run_make(*arguments, "BUDGET=smoke", f"OUT={output_directory}")
    assert process.returncode == 0, process.stderr
    return Workspace("smoke", output_directory / "smoke" / "data", output_directory / "smoke")
