import os

import pytest

from edgemark.io.atomic_files import write_atomically


@pytest.mark.parametrize(("sync", "expected"), [(False, []), (True, [(3, b"earlier")])])
def test_sync_flushes_all_data_before_the_rename(tmp_path, monkeypatch, sync, expected):
    path, observed = tmp_path / "file", []
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", lambda fd: observed.append((os.fstat(fd).st_size, path.read_bytes())))
    with write_atomically(path, sync=sync) as file:
        file.write(b"new")
    assert (observed, path.read_bytes()) == (expected, b"new")
