"""Detection metrics: box matching and average precision."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_prep.datasets.annotations import DetectionSample
from edgemark.arrays import FloatArray
from edgemark.geometry.boxes import compute_iou, create_box, get_box_centre, get_box_extent

MATCHING_IOU = 0.5
UNMATCHED, IGNORED = -1, -2
_ALIGNMENT_ITERATIONS = 5


class Detections(NamedTuple):
    """One image's boxes, (N, 4), and their scores, (N,)."""

    boxes: FloatArray
    scores: FloatArray


def match_detections(detections: Detections, sample: DetectionSample) -> NDArray[np.intp]:
    """Returns, for each detection, the index of its labelled box, UNMATCHED or IGNORED.

    As in PASCAL VOC, detections are matched in order of score, and a second detection of a face is a false positive.
    """
    matches = np.full(len(detections.boxes), UNMATCHED, np.intp)
    if not len(sample.boxes):
        return matches
    overlaps = compute_iou(detections.boxes[:, None], sample.boxes)
    for index in np.argsort(-detections.scores, kind="stable"):
        face_index = overlaps[index].argmax()
        if overlaps[index, face_index] >= MATCHING_IOU and face_index not in matches:
            matches[index] = face_index if sample.valid[face_index] else IGNORED
    return matches


def count_faces(samples: Sequence[DetectionSample]) -> int:
    """Returns the number of labelled boxes that are not ignored."""
    return sum(int(sample.valid.sum()) for sample in samples)


def compute_average_precision(detections: Sequence[Detections], samples: Sequence[DetectionSample]) -> float:
    """Returns the area under the precision envelope, in percent."""
    matches = np.concatenate([match_detections(*pair) for pair in zip(detections, samples, strict=True)])
    ranked = matches[np.argsort(-np.concatenate([scores for _, scores in detections]), kind="stable")]
    is_correct = ranked[ranked != IGNORED] >= 0
    precision = np.cumsum(is_correct) / np.arange(1, len(is_correct) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(100 * envelope[is_correct].sum() / count_faces(samples))


def align_box_style(detections: Sequence[Detections], samples: Sequence[DetectionSample]) -> list[Detections]:
    """Applies the one shift and scale that best aligns the detections with a data set's convention for boxes.

    Published AFW figures allow this (Mathias et al., 2014). It uses the test labels, so it is for scoring only.
    """
    aligned = list(detections)
    for _ in range(_ALIGNMENT_ITERATIONS):
        pairs = [
            (image_detections.boxes[index], sample.boxes[face_index])
            for image_detections, sample in zip(aligned, samples, strict=True)
            for index, face_index in enumerate(match_detections(image_detections, sample))
            if face_index >= 0
        ]
        if not pairs:
            break
        predicted, target = np.array(pairs).swapaxes(0, 1)
        shift = ((get_box_centre(target) - get_box_centre(predicted)) / get_box_extent(predicted)).mean(axis=0)
        scale = np.exp(np.log(get_box_extent(target) / get_box_extent(predicted)).mean())
        for index, (boxes, scores) in enumerate(aligned):
            extents = get_box_extent(boxes)
            aligned[index] = Detections(create_box(get_box_centre(boxes) + shift * extents, scale * extents), scores)
    return aligned
