"""requirements.lock against the requirements that it is made from."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT


def read_requirements(path):
    return [Requirement(line) for line in path.read_text().splitlines() if not line.startswith("#")]


def test_lock_file_pins_a_permitted_version_of_every_requirement():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values(), ["onnxruntime-gpu"]]
    requirements = [Requirement(line) for group in groups for line in group if not line.startswith("edgemark")]
    pins = {pin.name: pin.specifier for pin in read_requirements(ROOT / "requirements.lock")}
    for requirement in [*requirements, *read_requirements(ROOT / "docker" / "cuda.txt")]:
        (pin,) = pins[canonicalize_name(requirement.name)]
        assert pin.operator == "=="
        assert pin.version in requirement.specifier, f"{requirement}: run `make lock`"
