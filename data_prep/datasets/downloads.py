"""The data sets' official archives, and the directories under DATA in which their contents are found."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath


@dataclass(frozen=True, kw_only=True)
class Download:
    """One official zip archive. All its paths are relative."""

    archive: str  # the file name
    content: str  # the directory within the archive that readers use; empty for the archive's root
    directory: str  # the default location of `content` under DATA
    markers: tuple[str, ...] = ("[!.]*",)  # glob patterns; a directory holds the content if any entry matches one
    alternatives: tuple[str, ...] = ()  # other locations under DATA
    has_unique_markers: bool = True  # False if another archive has the same entries, so it needs its own directory

    def list_parent_directories(self, data_directory: Path) -> list[Path]:
        """Returns the directories in which the archive may be stored or extracted: DATA, and its data set's."""
        return [data_directory, data_directory / PurePosixPath(self.directory).parts[0]]

    def list_candidates(self, data_directory: Path) -> list[Path]:
        """Returns the content's possible locations, in order of precedence.

        `unzip` extracts into the working directory, and a file manager into one that is named after the archive.
        """
        parents = self.list_parent_directories(data_directory)
        roots = [parent / PurePosixPath(self.archive).stem for parent in parents]
        if self.has_unique_markers:
            roots = parents + roots
        alternatives = [data_directory / path for path in self.alternatives]
        return [data_directory / self.directory, *(root / self.content for root in roots), *alternatives]

    def find_directory(self, data_directory: Path) -> Path:
        """Returns the first candidate that holds the content or, if there is none, the default location."""
        candidates = self.list_candidates(data_directory)
        return next(filter(self._has_marker, candidates), candidates[0])

    def is_present(self, data_directory: Path) -> bool:
        """Returns whether any of the content is under DATA."""
        return self._has_marker(self.find_directory(data_directory))

    def list_top_level_names(self, data_directory: Path) -> set[str]:
        """Returns the names of the entries of DATA that hold the content."""
        directory = self.find_directory(data_directory)
        return {path.relative_to(data_directory).parts[0] for name in self.markers for path in directory.glob(name)}

    def _has_marker(self, directory: Path) -> bool:
        return any(any(directory.glob(marker)) for marker in self.markers)
