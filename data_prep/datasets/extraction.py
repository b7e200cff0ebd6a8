"""Extracts an official archive under DATA, atomically, without replacing or deleting anything."""

import os
import tempfile
import zipfile
import zlib
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from data_prep.datasets.downloads import Download
from edgemark.errors import EdgemarkError

_MACOS_METADATA = "__MACOSX"


def find_archive(download: Download, data_directory: Path) -> Path | None:
    """Returns the archive's path, if it exists. Case always matters, as afw.zip and AFW.zip are different data sets."""
    parents = download.list_parent_directories(data_directory)
    return next((path for parent in parents for path in parent.glob("*.zip") if path.name == download.archive), None)


def extract_archive(download: Download, archive_path: Path, data_directory: Path) -> Path:
    """Extracts the content to the first of its candidate directories that does not exist, and returns that."""
    candidates = download.list_candidates(data_directory)
    if not (destination := next((path for path in candidates if not os.path.lexists(path)), None)):
        raise EdgemarkError(f"{archive_path}: cannot be extracted, as {candidates[0]} exists. Rename that directory")
    try:
        with zipfile.ZipFile(archive_path) as archive:
            content, names = _select_members(download, archive)
            # The rename is atomic only within one file system, and a data set's directory may link to another.
            parent = next(path for path in destination.parents if path.is_dir())
            with tempfile.TemporaryDirectory(dir=parent, prefix=".extracting-") as temporary_directory:
                archive.extractall(root := Path(temporary_directory) / "archive", names)
                destination.parent.mkdir(parents=True, exist_ok=True)
                (root / content).rename(destination)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise EdgemarkError(f"{archive_path}: is truncated or corrupt ({error}). Download it again") from error
    except (OSError, RuntimeError) as error:  # RuntimeError: encryption, or an unsupported compression method
        raise EdgemarkError(f"{archive_path}: cannot be extracted to {destination}: {error}") from error
    return destination


def _select_members(download: Download, archive: zipfile.ZipFile) -> tuple[PurePosixPath, list[str]]:
    """Returns the content's directory within the archive, and the names of its members."""
    members = {name: PurePosixPath(name) for name in archive.namelist()}
    for name, path in members.items():
        if path.is_absolute() or ".." in path.parts:
            raise EdgemarkError(f"{archive.filename}: its member {name!r} points outside the output directory")
    # A repacked archive may have one more level, named after the archive.
    for content in (PurePosixPath(download.content), PurePosixPath(Path(download.archive).stem, download.content)):
        depth = len(content.parts)
        entries = {
            name: path.parts[depth]
            for name, path in members.items()
            if path.parts[:depth] == content.parts and len(path.parts) > depth and _MACOS_METADATA not in path.parts
        }
        if any(fnmatchcase(entry, marker) for entry in set(entries.values()) for marker in download.markers):
            return content, list(entries)
    expected = f"{download.content}/" if download.content else " or ".join(download.markers)
    raise EdgemarkError(f"{archive.filename}: is not the official archive, which contains {expected}")
