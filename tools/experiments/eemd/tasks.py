"""The tasks of EEMD's nets. Each is validated on held-out views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from data_prep.formats.contour_sample import create_mdn_input, parse_feature_record
from data_prep.formats.lmdb_dataset import LmdbDataset
from data_prep.formats.posed_sample import PosedSample
from data_prep.samplers.pose import CROP_SIZE, PoseBinSampler, PosedCropSampler, draw_target_contours
from edgemark.arrays import FloatArray
from edgemark.backends import Net
from edgemark.backends.pycaffe import Message, caffe
from edgemark.io.model_metadata import CdnMetadata, MdnHeadMetadata, MdnMetadata, PoseClassifierMetadata
from edgemark.markups.builtin import MARKUPS
from edgemark.markups.pose_bins import ALL_POSES, PoseBin, get_class_index
from edgemark.models.multi_stage import MAX_BATCH_SIZE
from edgemark.transforms.normalisation import normalise_face_crop
from tools.engine.recipe import Task
from tools.evaluation.metrics import compute_nme
from tools.experiments.eemd.lmdbs import load_on_device
from tools.nets.solver_config import get_layer_params

ERROR = "error"  # the name of every run's first validation score, of which less is better
_MAP_THRESHOLDS = np.linspace(0.2, 0.8, 7)


@dataclass(frozen=True, kw_only=True)
class ClassifierTask(Task):
    """The pose classifier, validated by its error rate in percent."""

    validation_path: Path
    crop_count: int
    device: str

    def create_metadata(self, definition: Message, dataset: LmdbDataset) -> PoseClassifierMetadata:
        return PoseClassifierMetadata(outputs=["shares"], class_count=get_layer_params(definition.layer[0])["classes"])

    def validate(self, model_path: Path) -> dict[str, float]:
        lmdb = LmdbDataset(self.validation_path)
        target, predicted = classify_crops(model_path, lmdb, count=self.crop_count, device=self.device)
        return {ERROR: float(100 * (target != predicted).mean())}


@dataclass(frozen=True, kw_only=True)
class CdnTask(Task):
    """A CDN, validated by 100 minus its F-measure at the best threshold, with a tolerance of one pixel."""

    validation_path: Path
    pose_bin: PoseBin
    crop_count: int
    device: str

    def create_metadata(self, definition: Message, dataset: LmdbDataset) -> CdnMetadata:
        return create_cdn_metadata(definition)

    def validate(self, model_path: Path) -> dict[str, float]:
        crops = _sample_crops(PosedCropSampler(LmdbDataset(self.validation_path), self.pose_bin), self.crop_count)
        net = load_on_device(model_path, CdnMetadata, device=self.device)
        maps = np.vstack(list(_predict(net, [normalise_face_crop(crop.image) for crop in crops])[:, 0]))
        target = np.vstack([draw_target_contours(crop, self.pose_bin.markup) for crop in crops])
        dilated_target, dilated_maps = (cv2.dilate(image, np.ones((3, 3), np.uint8)) for image in (target, maps))

        def compute_f_measure(threshold: float) -> float:
            precision = dilated_target[maps > threshold].sum() / max((maps > threshold).sum(), 1)
            recall = (dilated_maps[target > 0] > threshold).mean()
            return float(2 * precision * recall / max(precision + recall, 1e-9))

        return {ERROR: 100 * (1 - max(map(compute_f_measure, _MAP_THRESHOLDS)))}


@dataclass(frozen=True, kw_only=True)
class MdnTask(Task):
    """An MDN or one of its heads, validated by its NME over the box of the target points."""

    validation_paths: Mapping[str, Path]  # LMDBs, by the name of the score
    pose_bin: PoseBin
    crop_count: int
    device: str
    unused_channel: int | None = None  # which the data layer blanks

    def create_metadata(self, definition: Message, dataset: LmdbDataset) -> MdnMetadata:
        markup = get_layer_params(definition.layer[0])["markup"]
        if definition.layer[0].python_param.layer == "FeatureData":
            return MdnHeadMetadata(outputs=["points"], markup=markup)
        return MdnMetadata(outputs=["points", "fc4"], markup=markup)

    def validate(self, model_path: Path) -> dict[str, float]:
        return {
            name: float(
                compute_record_nme(
                    model_path, LmdbDataset(path), pose_bin=self.pose_bin, count=self.crop_count, device=self.device
                ).mean()
            )
            for name, path in self.validation_paths.items()
        }

    def initialise_weights(self, definition: Message, net: caffe.Net) -> None:
        """An unused channel's weights start and stay at zero, so inference may pass anything in it."""
        super().initialise_weights(definition, net)
        if self.unused_channel is not None:
            net.params["conv1_1"][0].data[:, self.unused_channel] = 0


def create_cdn_metadata(definition: Message) -> CdnMetadata:
    """Returns the metadata of any CDN."""
    return CdnMetadata(outputs=["map"], size=CROP_SIZE)


def classify_crops(
    model_path: Path, lmdb: LmdbDataset, *, count: int, device: str
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Returns the target and the predicted pose classes of `count` crops."""
    net = load_on_device(model_path, PoseClassifierMetadata, device=device)
    crops = _sample_crops(PosedCropSampler(lmdb, flip_all=True), count)
    target = np.array([get_class_index(net.metadata.class_count, crop.pose.yaw, crop.pose.pitch) for crop in crops])
    return target, _predict(net, [normalise_face_crop(crop.image) for crop in crops]).argmax(axis=1)


def compute_record_nme(
    model_path: Path, lmdb: LmdbDataset, *, pose_bin: PoseBin = ALL_POSES, count: int | None = None, device: str = "cpu"
) -> FloatArray:
    """Returns an MDN's or a head's NME, in percent of the box, on each of the first `count` records in `pose_bin`."""
    net = load_on_device(model_path, MdnMetadata, device=device)
    records = (lmdb[index] for index in PoseBinSampler(lmdb, pose_bin).indices[:count].tolist())
    pairs = (
        parse_feature_record(record)
        if isinstance(net.metadata, MdnHeadMetadata)
        else (create_mdn_input(*np.split(record.image, 2)), PosedSample.from_record(record))
        for record in records
    )
    markup, (inputs, samples) = MARKUPS[net.metadata.markup], zip(*pairs, strict=True)
    target = np.array([sample.to_markup(markup).points for sample in samples])
    return compute_nme(_predict(net, inputs).reshape(target.shape), target, markup.compute_normaliser(target, "box"))


def _predict(net: Net[Any], inputs: Sequence[FloatArray]) -> FloatArray:
    starts = range(0, len(inputs), MAX_BATCH_SIZE)
    return np.concatenate([net(np.array(inputs[start : start + MAX_BATCH_SIZE]))[0] for start in starts])


def _sample_crops(sampler: PosedCropSampler, count: int) -> list[PosedSample]:
    """At even steps through the LMDB, which is in the order of the faces."""
    indices = sampler.indices[np.linspace(0, len(sampler.indices) - 1, count).round().astype(int)].tolist()
    return [
        sampler.sample_crop(np.random.default_rng(seed), corrupt=False, index=index)
        for seed, index in enumerate(indices)
    ]
