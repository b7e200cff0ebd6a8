"""The types of results/bench*.json. An engine is a model on a back end, or a baseline."""

from typing import NotRequired, TypedDict

from tools.common.results import Estimate, ModelDescription, ResultHeader, ResultWithTestData


class LatencyResult(ResultHeader):
    """The latency of each stage, on one core. It is all that is measured on a GPU."""

    models: list[ModelDescription]  # the detector is last
    gpu: NotRequired[str]
    versions: dict[str, str]  # by package
    varied_faces: int  # the number of cases in the stage "varied_points"
    milliseconds: dict[str, dict[str, float]]  # by stage and then by engine


class SmallestFaces(TypedDict):
    """The size in pixels of the portrait's face, and the smallest size at which each engine detects it."""

    face_size: int
    smallest_face_found: dict[str, int]


class EngineAccuracy(TypedDict):
    """One engine's end-to-end scores on AFLW."""

    percent_found: list[float]  # by yaw bin
    percent_right: float  # of all faces: those with an NME of at most MAX_CORRECT_NME
    error: Estimate  # the NME on the faces that all engines detect


class AccuracyScores(ResultWithTestData):
    """All engines' end-to-end scores on AFLW."""

    faces: int
    found_by_all: int
    engines: dict[str, EngineAccuracy]


class JobCost(TypedDict):
    """One model's seconds for a job through the library and through the command, and the command's peak memory."""

    library: float
    command: float
    megabytes: int


JobCosts = dict[str, JobCost | float]  # by model; for a video, "decoding" has the seconds of decoding alone


class BenchResult(LatencyResult, SmallestFaces):
    """The content of bench.json."""

    aflw: AccuracyScores
    cores: int
    jobs: dict[str, JobCosts]


class TrainingSpeed(TypedDict):
    """The training throughput of one net."""

    batch_size: int
    samples_a_second: dict[str, float]  # by framework: "ours", "stock", "pytorch", and "limit" for the CPU's peak


class TrainingBenchResult(TypedDict):
    """The content of bench-train.json. A GPU's result lacks the optional keys."""

    protocol: str
    hardware: str
    versions: dict[str, str]
    nets: dict[str, TrainingSpeed]
    blas_kernel: NotRequired[str | None]
    gigaflops: NotRequired[int]
    small: NotRequired[float]  # the minimum speedup over stock Caffe, among the small nets
    large: NotRequired[float]
