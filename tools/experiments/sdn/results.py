"""The stored form of the SDN's results. NMEs are in percent."""

from typing import NotRequired, TypedDict

from data_prep.formats.lmdb_metadata import LmdbMetadata
from tools.common.results import Estimate, ModelDescription, ResultWithTestData
from tools.evaluation.aggregation import ErrorSummary


class OnePassScores(TypedDict):
    """One model's scores on a test split."""

    scores: ErrorSummary
    from_loose_boxes: NotRequired[ErrorSummary]  # only for a test set whose boxes are centred on the labels


class RunScores(OnePassScores):
    """One finished run. `validation` and `gain` are inter-ocular NMEs."""

    model: ModelDescription
    store: LmdbMetadata  # of the training data
    loss: dict[str, float]  # by iteration
    validation: Estimate
    percent_within: dict[str, list[float]]  # CED curves on the first test subset, by normaliser
    gain: NotRequired[Estimate]  # over the preceding run


class DatasetResult(ResultWithTestData):
    """The four runs of one data set."""

    protocol: str
    face_set: str  # the data set's name
    faces: dict[str, int]  # by test subset
    curve_errors: list[float]  # the thresholds of the CED curves
    runs: dict[str, RunScores]  # by step
    best: str  # the step with the lowest validation NME


class LatencyResult(TypedDict):
    """The time for one face, by back end."""

    model: ModelDescription
    hardware: str
    milliseconds: dict[str, float]


class TrialScores(TypedDict):
    """One option of a question of the study."""

    model: ModelDescription
    records: int  # in the training LMDB
    validation: Estimate
    difference: Estimate  # from the question's first option


class StudyResult(TypedDict):
    """The trials, by the question's text and then the option's label."""

    protocol: str
    questions: dict[str, dict[str, TrialScores]]
