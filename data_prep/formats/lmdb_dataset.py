"""LMDBs whose records are a greyscale image and a table of labels.

The key "meta" holds an LmdbMetadata as JSON. A record's key is its index in eight digits. Its value is four
little-endian uint32 (the image's height and width, the table's rows and columns), the table as float32, then the
pixels. The pixels are uncompressed, so that training reads them directly from the memory map.
"""

import fcntl
import hashlib
import json
import shutil
import struct
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import lmdb
import numpy as np

from data_prep.formats.lmdb_metadata import LmdbMetadata
from edgemark.arrays import FloatArray, ImageArray
from edgemark.errors import EdgemarkError

FORMAT_VERSION = 1
_METADATA_KEY = b"meta"
_HEADER = struct.Struct("<4I")
_INITIAL_MAP_SIZE = 1 << 24
_OPEN_LOCK = threading.Lock()


class Record(NamedTuple):
    """One LMDB entry: an image, (H, W), and a two-dimensional table of labels."""

    image: ImageArray
    labels: FloatArray


def build_lmdb_if_stale(
    path: Path,
    records: Iterable[Record],
    metadata: LmdbMetadata,
    sources: Iterable[Path | np.ndarray],
    *,
    get_derived_metadata: Callable[[], LmdbMetadata] = LmdbMetadata,
) -> None:
    """Writes the LMDB, unless the one at `path` was built from the same `metadata` and `sources`.

    `sources` are the files and arrays that determine the records. `get_derived_metadata` is as for `write_lmdb`.
    """
    digest = hashlib.sha256(json.dumps(metadata).encode())
    for source in sources:
        digest.update(source.read_bytes() if isinstance(source, Path) else source.tobytes())
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # concurrent runs may need the same LMDB
        for interrupted_build in path.parent.glob(f".{path.name}.*"):
            shutil.rmtree(interrupted_build)
        with suppress(EdgemarkError):
            if LmdbDataset(path).metadata.get("sources") == digest.hexdigest():
                return
        metadata = {**metadata, "sources": digest.hexdigest()}
        write_lmdb(path, records, metadata, get_derived_metadata=get_derived_metadata)


def write_lmdb(
    path: Path,
    records: Iterable[Record],
    metadata: LmdbMetadata,
    *,
    get_derived_metadata: Callable[[], LmdbMetadata] = LmdbMetadata,
) -> None:
    """Writes an LMDB in a temporary directory, and moves it to `path` once it is complete.

    `get_derived_metadata` returns the metadata that is known only after `records` has been consumed.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as temporary_directory:
        temporary_path = Path(temporary_directory) / "lmdb"
        digest, count = hashlib.sha256(), 0
        with lmdb.open(str(temporary_path), map_size=_INITIAL_MAP_SIZE, sync=False, lock=False) as database:
            for count, (image, labels) in enumerate(records, 1):
                value = _HEADER.pack(*image.shape, *labels.shape) + labels.astype("<f4").tobytes() + image.tobytes()
                digest.update(value)
                _put_value(database, _format_key(count - 1), value)
            if not count:
                raise EdgemarkError(f"{path}: there is nothing to train on, as the data set gives no records")
            metadata = {**metadata, **get_derived_metadata()}
            metadata |= {"format_version": FORMAT_VERSION, "count": count, "digest": digest.hexdigest()}
            _put_value(database, _METADATA_KEY, json.dumps(metadata).encode())
            database.sync(True)
        if path.exists():
            shutil.move(path, Path(temporary_directory) / "replaced")
        temporary_path.rename(path)


class LmdbDataset:
    """A read-only sequence of an LMDB's records, whose arrays refer to its memory map."""

    def __init__(self, path: Path) -> None:
        try:
            with _OPEN_LOCK:
                database = _open_database(path.resolve(), (path / "data.mdb").stat().st_ino)
        except (OSError, lmdb.Error) as error:
            raise EdgemarkError(f"{path}: cannot open this LMDB: {error}") from error
        self.path = path
        self._transaction = database.begin(buffers=True)
        self.metadata: LmdbMetadata = json.loads(bytes(self._transaction.get(_METADATA_KEY) or b"{}"))
        version = self.metadata.get("format_version")
        if version != FORMAT_VERSION:
            raise EdgemarkError(
                f"{path}: has LMDB format version {version}, but this edgemark reads {FORMAT_VERSION}. "
                "Delete it, and it is rebuilt"
            )

    def __len__(self) -> int:
        return self.metadata["count"]

    def __getitem__(self, index: int) -> Record:
        value = self._transaction.get(_format_key(index))
        if value is None:
            raise IndexError(index)
        height, width, row_count, column_count = _HEADER.unpack_from(value)
        labels = np.frombuffer(value, "<f4", row_count * column_count, _HEADER.size)
        pixels = np.frombuffer(value, np.uint8, height * width, _HEADER.size + labels.nbytes)
        return Record(pixels.reshape(height, width), labels.reshape(row_count, column_count))


@cache
def _open_database(path: Path, inode: int) -> lmdb.Environment:
    """A process may open an LMDB only once. `inode` distinguishes a rebuilt LMDB from the one that it replaced."""
    return lmdb.open(str(path), readonly=True, lock=False)


def _format_key(index: int) -> bytes:
    return b"%08d" % index


def _put_value(database: lmdb.Environment, key: bytes, value: bytes) -> None:
    """Stores one value, doubling the memory map until there is space for it."""
    while True:
        try:
            with database.begin(write=True) as transaction:
                transaction.put(key, value)
        except lmdb.MapFullError:
            database.set_mapsize(2 * database.info()["map_size"])
        else:
            return
