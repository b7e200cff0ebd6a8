"""The requirements that `make test-floors` installs, and the tests that it selects."""

import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT
from tools.check_minimum_versions import partition_tests, pin_minimum_versions

# A None in sys.modules makes the import of that name fail.
IMPORT_SCRIPT = """
import runpy, sys
sys.modules.update(dict.fromkeys(sys.argv[1].split(",")))
for path in sys.argv[2:]:
    runpy.run_path(path)
"""


def test_minimum_versions_are_pinned_exactly():
    assert pin_minimum_versions(["pillow-heif>=1.2", "av >= 15,<20"]) == ["pillow-heif==1.2", "av==15"]


def test_requirement_without_minimum_version_is_rejected():
    with pytest.raises(ValueError, match="NAME>=VERSION, not 'tqdm'"):
        pin_minimum_versions(["numpy>=2", "tqdm"])


def test_every_library_requirement_has_minimum_version():
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert len(pin_minimum_versions(requirements)) == len(requirements) > 0


@pytest.mark.parametrize(
    ("group_index", "missing_modules"),
    [(0, "caffe,cv2,h5py,lmdb,matplotlib,mpi4py,numba,onnx"), (1, "caffe")],
    ids=["library", "train extra"],
)
def test_selected_tests_import_only_installed_packages(group_index, missing_modules):
    paths = partition_tests(ROOT)[group_index]
    command = [sys.executable, "-c", IMPORT_SCRIPT, missing_modules, ROOT / "tests" / "conftest.py", *paths]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert paths
    assert result.returncode == 0, result.stderr
