"""The client of tools.bench.baseline_worker, the process that runs dlib and MediaPipe."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from edgemark import EdgemarkError
from edgemark.arrays import FloatArray
from tools.bench.cases import Case, save_cases
from tools.common.system_info import ROOT


class BaselineProcess:
    """Starts the worker in the interpreter `python`. Its log and temporary files go in `directory`."""

    def __init__(self, python: Path, directory: Path) -> None:
        self._log_path, self._file_count = directory / "baselines.log", 0
        self._case_directory = TemporaryDirectory(dir=directory.absolute())
        command = [str(python.absolute()), "-m", "tools.bench.baseline_worker"]
        with self._log_path.open("w") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, cwd=ROOT
            )
        handshake = self._read_response()
        self.versions: dict[str, str] = handshake["versions"]
        self.stages: dict[str, list[str]] = handshake["stages"]  # by engine

    def save_cases(self, cases: Sequence[Case]) -> str:
        """Writes `cases` to a temporary file, and returns its path, for use in requests."""
        self._file_count += 1
        save_cases(cases, path := Path(self._case_directory.name, f"{self._file_count}.npz"))
        return str(path)

    def send_request(self, action: Literal["time", "count", "points"], engine: str, stage: str, case_path: str) -> Any:
        """Returns the worker's response. Raises EdgemarkError if the worker has exited."""
        print(json.dumps([action, engine, stage, case_path]), file=self._process.stdin, flush=True)
        return self._read_response()

    def predict_points(self, engine: str, case_path: str) -> list[list[FloatArray]]:
        """Returns, for each case, the (N, 2) points of each face that `engine` detects."""
        return [[*np.array(faces, float)] for faces in self.send_request("points", engine, "scored", case_path)]

    def close(self) -> None:
        """Waits for the worker to exit, and deletes the temporary files."""
        self._process.communicate()
        self._case_directory.cleanup()

    def _read_response(self) -> Any:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise EdgemarkError(f"the process that runs dlib and MediaPipe has exited; see {self._log_path}")
        return json.loads(line)
