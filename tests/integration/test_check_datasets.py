import re
import shutil

from tests.support import run_make


def test_make_data_lists_present_datasets_and_download_addresses_of_missing_ones(synthetic_data, tmp_path):
    data_directory = tmp_path / "my data"
    shutil.copytree(synthetic_data / "afw_detection", data_directory / "afw_detection")
    process = run_make("data", f"DATA={data_directory}")
    assert process.returncode == 0, process.stderr
    assert re.search(r"^AFW +found: 16 ", process.stdout, re.MULTILINE)
    assert re.search(r"^300-W +missing", process.stdout, re.MULTILINE)
    assert "ibug.doc.ic.ac.uk" in process.stdout
