"""A net's model card: a readme.md with the front matter of Caffe's model zoo."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from edgemark.io.model_metadata import TrainingRecord
from tools.export.card_sections import CardContext, create_sections
from tools.export.manifests import ExportedNet

CAFFE_COMMIT = "99bd99795dcdf0b1d3086a8d67ab1782a8a08383"  # the one that docker/build_caffe.sh builds
_TRAINING_COLUMNS = ("data", "source", "solver", "budget", "training_images", "samples_seen", "seed", "hardware")
_CONVENTIONS = (
    "The image is an upright uint8 array, RGB or grey. Coordinates are (x, y), and (0, 0) is the centre of the top "
    "left pixel. Indices are 0-based."
)


def format_model_card(
    net: ExportedNet, context: CardContext, blob_shapes: Mapping[str, Sequence[int]], caffemodel: bytes
) -> str:
    """Returns the card of `net`, whose weights file has the content `caffemodel`."""
    sections = create_sections(net.metadata, context)
    steps = "\n".join(f"{number}. {step}" for number, step in enumerate(sections.preprocessing, 1))
    outputs = "\n".join(
        f"- `{name}`, {blob_shapes[name]}: {description}"
        for name, description in zip(net.metadata.outputs, sections.outputs, strict=True)
    )
    # A JSON string is also a YAML string. The key `license` has Caffe's spelling.
    return f"""\
---
name: {json.dumps(net.name)}
caffemodel: {json.dumps(PurePosixPath(net.caffemodel).name)}
license: {json.dumps(net.metadata.licence or "unspecified")}
sha1: {hashlib.sha1(caffemodel, usedforsecurity=False).hexdigest()}
sha256: {hashlib.sha256(caffemodel).hexdigest()}
caffe_commit: {CAFFE_COMMIT}
---

# {net.name}

{sections.summary}

## Preprocessing

The input blob is `data`, {blob_shapes["data"]}. {_CONVENTIONS}

{steps}

## Outputs

{outputs}

## Usage

Run this in the parent directory, where `preprocessing.py` implements the steps above in NumPy.

```python
import caffe
import numpy as np
import preprocessing

net = caffe.Net({net.prototxt!r}, caffe.TEST, weights={net.caffemodel!r})


def run_net(data):
    names = {list(net.metadata.outputs)!r}
    net.blobs['data'].reshape(*data.shape)
    blobs = net.forward(names, data=data)
    return [blobs[name][0].copy() for name in names]


{sections.code}
```

## Training

{_format_training(net.metadata.training)}
"""


def _format_training(record: TrainingRecord) -> str:
    runs = list(_iterate_runs(record))[::-1]
    columns = [column for column in _TRAINING_COLUMNS if any(column in run for run in runs)]
    if not columns:
        return "The model file has no training record."
    rows = [
        [column.replace("_", " ").capitalize() for column in columns],
        ["---"] * len(columns),
        *([str(run.get(column, "")) for column in columns] for run in runs),
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"Each run starts from the weights of the previous row.\n\n{table}" if len(runs) > 1 else table


def _iterate_runs(record: TrainingRecord | None) -> Iterator[TrainingRecord]:
    """Yields `record`, and then each run that it started from."""
    while record:
        yield record
        record = record.get("started_from")
