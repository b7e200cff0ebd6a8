"""The output directory of an experiment's tables and figures."""

from dataclasses import dataclass
from pathlib import Path

from tools.common.files import write_file


@dataclass(frozen=True)
class ReportDirectory:
    """A directory that prints the path of each file that is written to it."""

    directory: Path

    def write_text(self, name: str, text: str) -> None:
        """Prints `text`, and writes it to the file `name`."""
        print(f"\n{text}\n")
        write_file(self.announce_path(name), f"{text}\n".encode())

    def announce_path(self, name: str) -> Path:
        """Prints and returns the path of a file that is about to be written."""
        print(f"writing {(path := self.directory / name)}")
        return path
