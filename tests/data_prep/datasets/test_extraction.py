import pytest

from data_prep.datasets import afw, mtfl, w300
from data_prep.datasets.extraction import extract_archive, find_archive
from edgemark import EdgemarkError
from tests.data_prep.official_files import write_archive


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize("prefix", ["", "MTFL/"])
def test_existing_directory_is_not_modified(tmp_path, prefix):
    members = {f"{prefix}training.txt": "", f"{prefix}readme.txt": "official", "__MACOSX/._readme.txt": ""}
    archive_path = write_archive(tmp_path / "mtfl/MTFL.zip", members)
    (tmp_path / "mtfl/readme.txt").write_text("user")
    assert find_archive(mtfl.DOWNLOAD, tmp_path) == archive_path
    assert extract_archive(mtfl.DOWNLOAD, archive_path, tmp_path) == mtfl.DOWNLOAD.find_directory(tmp_path)
    assert list_files(tmp_path) == ["MTFL/readme.txt", "MTFL/training.txt", "mtfl/MTFL.zip", "mtfl/readme.txt"]
    assert (tmp_path / "mtfl/readme.txt").read_text() == "user"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("testimages/../../outside", "outside the output directory"),
        ("{root}/outside", "outside the output directory"),
        ("1_1.pts", "is not the official archive, which contains testimages/"),
    ],
)
def test_unexpected_archive_writes_nothing(tmp_path, name, message):
    archive_path = write_archive(tmp_path / "data/AFW.zip", {name.format(root=tmp_path): ""})
    with pytest.raises(EdgemarkError, match=message):
        extract_archive(afw.DOWNLOAD, archive_path, archive_path.parent)
    assert sorted(tmp_path.rglob("*")) == [archive_path.parent, archive_path]


@pytest.mark.parametrize("corrupt", [lambda data: data[:-30], lambda data: data.replace(b"second", b"SECOND")])
def test_corrupt_archive_leaves_nothing(tmp_path, corrupt):
    archive_path = write_archive(tmp_path / "afw.zip", {"1.pts": "first", "2.pts": "second"})
    archive_path.write_bytes(corrupt(archive_path.read_bytes()))
    with pytest.raises(EdgemarkError, match=r"afw\.zip: is truncated or corrupt"):
        extract_archive(w300.DOWNLOADS[0], archive_path, tmp_path)
    assert list(tmp_path.iterdir()) == [archive_path]
