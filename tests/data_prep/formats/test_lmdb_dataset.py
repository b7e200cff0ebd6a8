import os
import tracemalloc

import lmdb
import numpy as np
import pytest

from data_prep.formats.lmdb_dataset import LmdbDataset, Record, build_lmdb_if_stale, write_lmdb
from edgemark import EdgemarkError
from edgemark.parallel import map_in_threads


def create_record(intensity, size=2):
    return Record(np.full((size, size), intensity, np.uint8), np.zeros((1, 2)))


def test_lmdb_round_trip_beyond_the_initial_map_size(tmp_path):
    rng = np.random.default_rng(0)
    records = [Record(rng.integers(0, 256, (3000, 2001), np.uint8), rng.random((rows, 5))) for rows in (0, 1, 7, 2)]
    write_lmdb(tmp_path / "db", records, {"markup": "ibug68"})
    dataset = LmdbDataset(tmp_path / "db")
    assert (len(dataset), dataset.metadata["markup"]) == (4, "ibug68")
    for actual, expected in zip(dataset, records, strict=True):
        assert np.array_equal(actual.image, expected.image)
        assert actual.labels == pytest.approx(expected.labels)


def test_write_lmdb_replaces_an_existing_lmdb_only_on_success(tmp_path):
    def generate_then_fail():
        yield create_record(2)
        raise EdgemarkError("bad label")

    write_lmdb(tmp_path / "db", [create_record(1)], {})
    with pytest.raises(EdgemarkError, match="bad label"):
        write_lmdb(tmp_path / "db", generate_then_fail(), {})
    assert LmdbDataset(tmp_path / "db")[0].image[0, 0] == 1
    write_lmdb(tmp_path / "db", [create_record(3)], {})
    assert LmdbDataset(tmp_path / "db")[0].image[0, 0] == 3
    assert [path.name for path in tmp_path.iterdir()] == ["db"]


def test_lmdb_is_rebuilt_only_when_its_sources_or_metadata_change(tmp_path):
    def build_and_read(intensity, content, labels, size):
        (tmp_path / "image").write_bytes(content)
        sources = [tmp_path / "image", np.array(labels)]
        build_lmdb_if_stale(tmp_path / "db", [create_record(intensity)], {"size": size}, sources)
        return LmdbDataset(tmp_path / "db")[0].image[0, 0]

    inputs = [(b"a", 1, 1), (b"a", 1, 1), (b"b", 1, 1), (b"b", 2, 1), (b"b", 2, 2)]
    assert [build_and_read(index, *arguments) for index, arguments in enumerate(inputs)] == [0, 0, 2, 3, 4]


def test_peak_memory_does_not_grow_with_the_record_count(tmp_path):
    def measure_peak_memory(count):
        tracemalloc.start()
        write_lmdb(tmp_path / "db", map_in_threads(lambda _: create_record(0, size=300), range(count)), {})
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    count = 10 * len(os.sched_getaffinity(0))  # enough to fill the threads' queue
    assert measure_peak_memory(10 * count) < 2 * measure_peak_memory(count)


def test_unknown_format_version_is_rejected(tmp_path):
    with lmdb.open(str(tmp_path)) as database, database.begin(write=True) as transaction:
        transaction.put(b"meta", b'{"format_version": 99}')
    with pytest.raises(EdgemarkError, match="format version 99"):
        LmdbDataset(tmp_path)
