"""Runs the library's and the command's tests on the built wheel, with each requirement at its minimum version."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path

_ROOT = Path(__file__).parent.parent
_TEST_SUPPORT_DIRECTORIES = ("data_prep", "docs", "results", "tests", "tools")  # not edgemark: the wheel supplies it
_TEST_PACKAGES = ("distributed", "hypothesis", "pytest", "scikit-image", "tifffile")
# In tests/edgemark. The other files may import training code, or use OpenCV for their inputs or expected values.
_LIBRARY_ONLY_TESTS = (
    "cli/**/test_*.py",
    "io/image/test_*.py",
    "io/video/test_*.py",
    "**/test_drawing.py",
    "test_memory.py",
    "test_without_opencv.py",
)


def pin_minimum_versions(requirements: Iterable[str]) -> list[str]:
    """Returns NAME==VERSION for each NAME>=VERSION. Raises ValueError for a requirement of another form."""
    pins = []
    for requirement in requirements:
        if not (match := re.fullmatch(r"([\w.-]+)\s*>=\s*([\d.]+)(,[^;]*)?", requirement)):
            raise ValueError(f"expected a requirement of the form NAME>=VERSION, not {requirement!r}")
        pins.append(f"{match[1]}=={match[2]}")
    return pins


def partition_tests(root: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files in tests/edgemark that need only the library's requirements, and those that need `train`."""
    directory, library_tests = root / "tests" / "edgemark", []
    for pattern in _LIBRARY_ONLY_TESTS:
        if not (matches := sorted(directory.glob(pattern))):
            raise ValueError(f"no file in {directory} matches {pattern}; update _LIBRARY_ONLY_TESTS")
        library_tests += matches
    return library_tests, sorted(set(directory.rglob("test_*.py")).difference(library_tests))


def run_minimum_version_tests(output_directory: Path) -> None:
    """Replaces `output_directory` with a virtual environment and a copy of the tests, and runs them there."""
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]
    pins = pin_minimum_versions(project["dependencies"])
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    python = output_directory / "venv" / "bin" / "python"

    def run_command(*command: str | Path, directory: Path = output_directory) -> None:
        print(shlex.join(map(str, command)), flush=True)
        subprocess.run(command, cwd=directory, env=environment, check=True)

    def install_packages(*requirements: str | Path) -> None:
        run_command(python, "-m", "pip", "install", "-q", "--no-compile", "--only-binary=:all:", *pins, *requirements)

    def run_tests(paths: Iterable[Path]) -> None:
        run_command(python, "-m", "pytest", "-q", "-k", "not caffe", *paths)

    if output_directory.exists():
        shutil.rmtree(output_directory)
    for name in _TEST_SUPPORT_DIRECTORIES:
        shutil.copytree(_ROOT / name, output_directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(_ROOT / "pyproject.toml", output_directory)
    library_tests, train_extra_tests = partition_tests(output_directory)
    run_command(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", output_directory, directory=_ROOT)
    run_command(sys.executable, "-m", "venv", "venv")
    (wheel,) = output_directory.glob("*.whl")
    install_packages(wheel, *_TEST_PACKAGES)
    run_command(python, "-c", "import importlib.util; assert not importlib.util.find_spec('cv2'), 'cv2 is installed'")
    run_tests(library_tests)
    install_packages(f"{wheel}[train]")
    run_tests(train_extra_tests)


def main() -> None:
    """Runs `make test-floors`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"), help="its subdirectory `floors` is replaced")
    try:
        run_minimum_version_tests(parser.parse_args().out.absolute() / "floors")
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: the last command exited with status {error.returncode}")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
