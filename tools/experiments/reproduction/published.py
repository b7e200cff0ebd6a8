"""The published results that the report quotes."""

from pathlib import Path
from typing import NamedTuple

from edgemark.backends import DEVICES
from tools.common.results import get_result_name, read_optional_result
from tools.experiments.eemd import results as eemd_results
from tools.experiments.sdn import paper
from tools.experiments.sdn import results as sdn_results


class PublishedResults(NamedTuple):
    """A result that does not exist is None."""

    sdn: dict[str, sdn_results.DatasetResult | None]  # by data set
    sdn_latencies: dict[str, sdn_results.LatencyResult | None]  # by device
    eemd_table_2: eemd_results.ViewCountsResult | None
    eemd_table_4: eemd_results.ScoresResult | None
    eemd_ablations: eemd_results.ScoresResult | None
    eemd_gpu_latency: eemd_results.LatencyResult | None
    eemd_detectors: eemd_results.DetectorsResult | None


def read_published_results(directory: Path) -> PublishedResults:
    """Reads the results in `directory`. Raises EdgemarkError for one that has another format."""
    return PublishedResults(
        sdn={
            name: read_optional_result(paper.get_sdn_result_name(name), sdn_results.DatasetResult, directory)
            for name in paper.TABLES
        },
        sdn_latencies={
            device: read_optional_result(
                get_result_name(paper.SPEED_RESULT, device), sdn_results.LatencyResult, directory
            )
            for device in DEVICES
        },
        eemd_table_2=read_optional_result("eemd-table2", eemd_results.ViewCountsResult, directory),
        eemd_table_4=read_optional_result("eemd-table4", eemd_results.ScoresResult, directory),
        eemd_ablations=read_optional_result("eemd-ablations", eemd_results.ScoresResult, directory),
        eemd_gpu_latency=read_optional_result(
            get_result_name("eemd-speed", "cuda"), eemd_results.LatencyResult, directory
        ),
        eemd_detectors=read_optional_result("eemd-detectors", eemd_results.DetectorsResult, directory),
    )
