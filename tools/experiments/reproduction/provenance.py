"""The last two columns of the report's tables: where a figure comes from, and the command that retrains it."""

from tools.common.results import ModelDescription
from tools.experiments.reproduction.measure import DOWNLOAD_NAMES, Measurements
from tools.reporting.markdown import format_milliseconds

PROVENANCE_HEADER = ("Source", "Retrain with")
NOT_MEASURED = "not measured"


def format_command(target: str, model: ModelDescription | None = None, *, device: str = "cpu") -> str:
    """Formats the command that makes `target` with the budget, seed and backbones of `model`, or the defaults."""
    settings = []
    if model:
        budget = model["budget"]
        device = "cuda" if budget in ("gpu", "paper") else device
        settings += [f"BUDGET={budget}"] + [f"SEED={model['seed']}"] * (model["seed"] != 1)
        if (is_shared := model.get("shared_trunks")) == (budget == "paper"):
            settings.append(f"TRUNKS={'shared' if is_shared else 'own'}")
    return f"`{' '.join(['make', target, *settings, *['DEVICE=cuda'] * (device == 'cuda')])}`"


def describe_measured(target: str, model: ModelDescription) -> list[str]:
    """Returns the columns of a row that was measured on DATA."""
    return ["**measured now**", format_command(target, model)]


def describe_published(
    target: str, model: ModelDescription | None, note: str = "", *, device: str = "cpu"
) -> list[str]:
    """Returns the columns of a row from a published result or, if `model` is None, of one without a figure."""
    source = f"published, budget `{model['budget']}`" if model else NOT_MEASURED
    return [source + note, format_command(target, model, device=device)]


def describe_onnx_latency(measured: Measurements, model_name: str, key: str, target: str) -> list[str]:
    """Returns a bundled model's time on the test set `key`, a verdict, and the last two columns."""
    if (time := measured["milliseconds"].get(model_name)) is None:
        return ["", NOT_MEASURED, *describe_published(target, None, get_missing_data_note(measured, key))]
    columns = describe_measured(target, measured["models"][model_name])
    return [f"{format_milliseconds(time)} ({measured['hardware']})", "none: the paper timed Caffe", *columns]


def get_missing_data_note(measured: Measurements, key: str) -> str:
    """Returns the note for a row that a bundled model would have been measured for, on the test set `key`."""
    return f"; **needs {DOWNLOAD_NAMES[key]}**" if key in measured["data_errors"] else ""
