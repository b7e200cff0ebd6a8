"""Assembles the report."""

from collections.abc import Mapping

from tools.common.system_info import get_commit
from tools.experiments.reproduction.data_section import format_data_section
from tools.experiments.reproduction.eemd_section import format_eemd_section
from tools.experiments.reproduction.measure import Measurements
from tools.experiments.reproduction.published import PublishedResults
from tools.experiments.reproduction.sdn_section import format_sdn_section

_LEGEND = """\
Errors are normalised mean errors (NME), in percent; lower is better. Square brackets hold 95% intervals over the test
faces. Times, counts and average precisions have none. A verdict compares our mean with the paper's figure.

- **measured now**: a bundled model, scored on DATA by this run. A time is too high if other processes were running.
- published: copied from a stored result, whose test data may differ from yours; see "Test data".
- not measured: we have no figure.

A command trains the row's runs with the current recipe. It needs Caffe and `DATA=`. docs/sdn.md and
docs/eemd.md say which figures come from an earlier recipe."""
_PLOTS = """\
## Plots

The papers' plots have no printed values. `make sdn-fig2` to `sdn-fig5`, and `make eemd-fig4` to `eemd-fig10`, draw
ours. docs/sdn.md and docs/eemd.md show the published ones, the other methods' rows, and the tests of EEMD's claims."""


def format_report(
    measured: Measurements, published: PublishedResults, downloads: Mapping[str, str], *, is_synthetic: bool = False
) -> str:
    """Formats the report in Markdown. `downloads` has each data set's source, by its name."""
    models = ", ".join(f"`{model['file']}` (`{model['sha256'][:8]}`)" for model in measured["models"].values())
    parts = [
        "# The SDN and EEMD papers beside edgemark",
        f"Commit `{get_commit()}`. Bundled models, with their SHA-256: {models}.",
        "**BUDGET=smoke measures on synthetic faces, so this run's figures and verdicts are void.**" * is_synthetic,
        _LEGEND,
        format_data_section(measured, published, downloads),
        format_sdn_section(measured, published),
        format_eemd_section(measured, published),
        _PLOTS,
    ]
    return "\n\n".join(filter(None, parts))
