"""EEMD's LMDBs: profiled views, their crops with contour maps, and those crops' fc4 features."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from data_prep.builders import w300_lp
from data_prep.builders.contour_maps import build_contour_map_lmdb, build_feature_lmdb, build_frontal_lmdb
from data_prep.builders.profiled_views import PITCHES, build_profiled_view_lmdb
from data_prep.datasets.mtfl import read_mtfl
from data_prep.datasets.registry import W300
from data_prep.profiling.morphable_model import read_morphable_model
from edgemark.backends import Net, NetMetadataT, load_net
from edgemark.backends.pycaffe import use_device
from edgemark.io.model_files import NetFile
from edgemark.io.model_metadata import CdnMetadata, MdnMetadata
from edgemark.markups.builtin import MTFL5
from edgemark.markups.pose_bins import ALL_POSES, PoseBin
from tools.common.workspace import Workspace
from tools.engine.recipe import LmdbSpec, Recipe

MTFL = "mtfl"
TITLES = {"lp": "300W-LP", "lpa": "300W-LPA", MTFL: "MTFL"}  # by source
_SMOKE_FACE_COUNT = 24
_read_morphable_model, _read_faces = cache(read_morphable_model), cache(W300.read)


class EemdLmdbs:
    """One LmdbSpec for each name, so that each LMDB is checked once. A `source` is a key of TITLES."""

    def __init__(self, workspace: Workspace, device: str = "cpu") -> None:
        self.workspace, self._device = workspace, device
        self._specs: dict[str, LmdbSpec] = {}

    def get_views(self, source: str, split: str) -> LmdbSpec:
        """Returns the LMDB of a split's faces with their poses."""
        name = f"{MTFL}-{split}" if source == MTFL else f"300w-{source}-{split}"
        return self._get_spec(name, partial(_build_views, workspace=self.workspace, source=source, split=split))

    def get_maps(
        self,
        source: str,
        split: str,
        *,
        pose_bin: PoseBin = ALL_POSES,
        crop_count: int | None = None,
        cdn: Recipe | None = None,
        corrupt: bool = True,
    ) -> LmdbSpec:
        """Returns the LMDB of `crop_count` random crops, or one of each view, with maps by `cdn`, or blank ones."""
        build = partial(
            build_contour_map_lmdb,
            pose_bin=pose_bin,
            crop_count=crop_count,
            cdn_path=self.workspace.get_model_path(cdn.name) if cdn else None,
            load=partial(_load_in_worker, metadata_class=CdnMetadata, device=self._device),
            corrupt=corrupt,
        )
        name = f"maps-{source}-{split}-{pose_bin.name}{'' if corrupt else '-clean'}-by-{cdn.name if cdn else 'none'}"
        return self._get_spec(name, partial(_build_from, self.get_views(source, split), build), cdn)

    def get_features(self, maps: LmdbSpec, mdn: Recipe) -> LmdbSpec:
        """Returns the LMDB of the fc4 features that `mdn` gives for the crops in `maps`."""
        load = partial(_load_in_worker, metadata_class=MdnMetadata, device=self._device)
        build = partial(build_feature_lmdb, mdn_path=self.workspace.get_model_path(mdn.name), load=load)
        return self._get_spec(f"features-of-{maps.path.name}", partial(_build_from, maps, build), mdn)

    def _get_spec(self, name: str, build: Callable[[Path], None], run: Recipe | None = None) -> LmdbSpec:
        spec = LmdbSpec(path=self.workspace.get_lmdb_path(name), build=build, required_runs=[run] if run else [])
        return self._specs.setdefault(name, spec)


def load_on_device(file: NetFile, metadata_class: type[NetMetadataT], *, device: str) -> Net[NetMetadataT]:
    """Loads a net on one thread, in the back end that training on `device` has available."""
    return load_net(file, metadata_class, backend="caffe" if device == "cuda" else "onnx", threads=1, device=device)


def _load_in_worker(path: Path, *, metadata_class: type[NetMetadataT], device: str) -> Net[NetMetadataT]:
    """On whole batches of these nets, Caffe is the faster back end."""
    use_device(device, blocking_sync=True)
    return load_net(path, metadata_class, backend="caffe", threads=1, device=device)


def _build_from(source: LmdbSpec, build: Callable[..., None], path: Path) -> None:
    build(source.open(), path)


def _build_views(path: Path, *, workspace: Workspace, source: str, split: str) -> None:
    data_directory = workspace.data_directory
    if source == MTFL:
        build_frontal_lmdb(read_mtfl(data_directory, split), MTFL5, path)
        return
    morphable_model = _read_morphable_model(data_directory)
    faces = _read_faces(data_directory, split)[: _SMOKE_FACE_COUNT if workspace.budget == "smoke" else None]
    if source == "lp" and w300_lp.DOWNLOAD.is_present(data_directory):
        w300_lp.build_official_300w_lp_lmdb(morphable_model, data_directory, faces, path)
    else:
        build_profiled_view_lmdb(morphable_model, faces, PITCHES[source], path)
