"""The EEMD paper's Table 2. Unlike `tables`, this module needs no Caffe."""

from collections.abc import Sequence

from data_prep.builders.profiled_views import PAPER_COUNTS, YAW_EDGES
from tools.reporting.markdown import format_table


def format_view_counts(counts: Sequence[Sequence[int]]) -> str:
    """Formats Table 2, from the numbers of views by pitch and then by yaw."""
    yaw_headings = [f"±{YAW_EDGES[0]}°", *map("{}° to {}°".format, YAW_EDGES, [*YAW_EDGES[1:], 90])]
    reported_counts = PAPER_COUNTS[::-1]  # the paper's positive pitch lowers the chin
    rows = [
        [label, *map("{:,} ({:,})".format, measured, reported)]
        for label, measured, reported in zip(("Chin up", "Chin down"), counts, reported_counts, strict=True)
    ]
    return format_table(["Views: ours (the paper)", *yaw_headings], rows)
