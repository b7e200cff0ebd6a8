"""The back ends that run a net's file. Each is imported on first use."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from edgemark.arrays import FloatArray
from edgemark.backends.cuda import get_gpu_names
from edgemark.errors import EdgemarkError
from edgemark.io.model_files import NetFile
from edgemark.io.model_metadata import NetMetadata

BACKENDS = ("onnx", "caffe")
DEVICES = ("cpu", "cuda")

NetMetadataT = TypeVar("NetMetadataT", bound=NetMetadata)
_MetadataT_co = TypeVar("_MetadataT_co", bound=NetMetadata, covariant=True)


class Net(Protocol[_MetadataT_co]):
    """A loaded net, in either back end."""

    @property
    def metadata(self) -> _MetadataT_co:
        """The metadata in the net's file."""

    def __call__(self, batch: FloatArray) -> Sequence[FloatArray]:
        """Runs a float32 batch, and returns the blobs that `metadata.outputs` lists."""


class NetLoader(Protocol):
    """`load_net` with its keyword arguments bound."""

    def __call__(self, path: NetFile, metadata_class: type[NetMetadataT], /) -> Net[NetMetadataT]:
        """Loads the net at `path`."""


def check_device(device: str) -> None:
    """Raises EdgemarkError if `device` is unknown, or is "cuda" on a machine without a usable GPU."""
    if device not in DEVICES:
        raise EdgemarkError(f"device must be one of {', '.join(DEVICES)}, not {device!r}")
    if device == "cuda":
        get_gpu_names()


def load_net(
    path: NetFile,
    metadata_class: type[NetMetadataT],
    *,
    backend: str = "onnx",
    threads: int | None = None,
    device: str = "cpu",
) -> Net[NetMetadataT]:
    """Loads a net whose metadata must be a `metadata_class`, or raises EdgemarkError. `threads=None` uses all CPUs."""
    check_device(device)
    if backend == "onnx":
        from edgemark.backends.onnx_runtime import OnnxNet

        return OnnxNet(path, metadata_class, threads, device)
    if backend == "caffe":
        try:
            from edgemark.backends.pycaffe import CaffeNet
        except ImportError as error:
            raise EdgemarkError(
                f"the caffe back end cannot be loaded ({error}); `make caffe` in a checkout sets it up"
            ) from error
        return CaffeNet(path, metadata_class, threads, device)
    raise EdgemarkError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
