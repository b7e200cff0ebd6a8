"""The figures that the SDN paper reports, and the names of our runs and results."""

from typing import NamedTuple

STAGES = ("stage1", "stage2", "stage3")
ADAM = "adam"  # our schedule, which the paper does not have
STEPS = (*STAGES, ADAM)
STUDY_RESULT, SPEED_RESULT = "sdn-study", "sdn-speed"
BUNDLED_NAMES = {"300w": "sdn", "cofw": "sdn-cofw"}  # of the bundled models, by data set

# The paper's formula is inter-ocular, but the baselines in its tables were scored by inter-pupil distance.
COMPARED_NORMALISERS = ("inter_ocular", "inter_pupil")
HARD_ERROR = 0.02  # stage 3 trains on the faces whose NME, as a fraction, exceeds this
HELEN_FACE_COUNT = 2000
HELEN_CROP_COUNTS = dict(zip(STAGES, (120_000, 80_000, 20_000), strict=True))
MILLISECONDS = {"cpu": 13, "cuda": 2}  # per face
HARDWARE = {"cpu": "one core of an i5", "cuda": "GTX 760"}


class ReportedTable(NamedTuple):
    """The paper's table for one data set. All values are percentages."""

    number: int
    nme: dict[str, float]  # by test subset
    baseline_nme: dict[str, float]  # on the full test set, by method
    failure_rate: float | None = None


_HELEN_BASELINES = {"ESR": 7.10, "SDM": 5.50, "RCPR": 5.93, "CFAN": 5.53, "CFSS": 4.74, "CFT": 4.86, "TCDCN": 4.60}
TABLES = {
    "cofw": ReportedTable(1, {"full": 7.76}, {"ESR": 11.2, "SDM": 11.4, "RCPR": 8.5, "CFT": 6.33, "TCDCN": 8.05}),
    "helen": ReportedTable(2, {"full": 4.83}, _HELEN_BASELINES, failure_rate=4.26),
    "300w": ReportedTable(
        3,
        {"common": 4.77, "challenging": 8.32, "full": 5.47},
        {"ESR": 7.58, "SDM": 7.5, "RCPR": 8.35, "CFAN": 7.69, "CFSS": 5.76, "CMC-CNN": 6.3, "CFT": 6.62, "TCDCN": 5.54},
    ),
}


def get_run_name(dataset_name: str, step: str) -> str:
    """Returns the name of the run that trains `step`, one of STEPS, on a data set."""
    return f"sdn-{dataset_name}-{step}"


def get_sdn_result_name(dataset_name: str) -> str:
    """Returns the name of the result that holds the scores of a data set's runs."""
    return f"sdn-{dataset_name}"
