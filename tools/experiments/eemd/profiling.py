"""`make profiles`: builds 300W-LP and 300W-LPA for each split of 300-W, with a contact sheet of each."""

import itertools
import time

import numpy as np

from data_prep.builders.profiled_views import FLIP_MULTIPLICITY, PAPER_COUNTS, PITCHES, get_table_indices
from data_prep.formats.posed_sample import PosedSample
from tools.engine.experiment import Experiment
from tools.experiments.eemd.contact_sheets import draw_view_tile, sample_views
from tools.experiments.eemd.lmdbs import EemdLmdbs
from tools.experiments.eemd.view_counts import format_view_counts
from tools.reporting.contact_sheets import write_contact_sheet
from tools.reporting.report_directory import ReportDirectory


def count_views(lmdbs: EemdLmdbs) -> list[list[int]]:
    """Counts 300W-LPA's training views by pitch and then by yaw, with their flips, as the paper's Table 2 does."""
    lmdb, counts = lmdbs.get_views("lpa", "train").open(), np.zeros_like(PAPER_COUNTS)
    for index in range(len(lmdb)):
        counts[get_table_indices(PosedSample.from_record(lmdb[index]).pose)] += 1
    return list((counts * FLIP_MULTIPLICITY).tolist())


def create_experiment(lmdbs: EemdLmdbs) -> Experiment[list[list[int]]]:
    """Creates the experiment that builds the LMDBs, writes their contact sheets and prints Table 2."""
    specs = [
        lmdbs.get_views(source, split) for split, source in itertools.product(("train", "validation", "test"), PITCHES)
    ]
    report = ReportDirectory(lmdbs.workspace.output_directory / "profiles")

    def measure() -> list[list[int]]:
        for spec in specs:
            start_time, lmdb = time.monotonic(), spec.open()
            seconds = time.monotonic() - start_time
            print(f"{spec.path.name}: {len(lmdb):,} views of {lmdb.metadata['faces']:,} faces, in {seconds:.0f} s")
        return count_views(lmdbs)

    def render(counts: list[list[int]]) -> None:
        for spec in specs:
            tiles = [*map(draw_view_tile, sample_views(spec.open(), row_count=6))]
            write_contact_sheet(tiles, report.announce_path(f"{spec.path.name}.png"))
        print(f"\n{format_view_counts(counts)}")

    return Experiment(measure=measure, render=render)
