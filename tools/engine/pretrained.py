"""ImageNet backbones from Hugging Face, converted to model files that training can start from."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgemark.backends.pycaffe import Message, build_net, caffe
from edgemark.errors import EdgemarkError
from edgemark.io.model_metadata import NetMetadata, TrainingRecord
from tools.common.system_info import ROOT
from tools.common.workspace import Workspace
from tools.export.onnx_export import export_model, get_deploy_net, get_weights
from tools.nets.initialisers import initialise_soft_argmax_grid
from tools.nets.solver_config import SolverConfig, format_prototxt


@dataclass(frozen=True, kw_only=True)
class PretrainedBackbone:
    """One of our nets, with pretrained weights in its backbone."""

    name: str  # of its directory and make target
    repository: str
    solver: str  # a file's stem in solvers/
    tensor_names: Mapping[str, Sequence[str]]  # for each of our layers, its blobs' names in the safetensors file
    create_metadata: Callable[[Message], NetMetadata]

    def ensure_model(self, workspace: Workspace) -> Path:
        """Returns the model file, after downloading and converting the weights if it is missing."""
        if not (path := workspace.get_model_path(self.name)).exists():
            self.convert_weights(_download(self.repository, workspace.output_directory.parent / "downloads"), path)
        return path

    def convert_weights(self, safetensors_path: Path, model_path: Path) -> None:
        """Writes the model file. The first layer's kernels are summed over RGB, as our input is grey."""
        from safetensors import safe_open

        definition = SolverConfig.read(ROOT / "solvers" / f"{self.solver}.prototxt").net
        caffe.set_random_seed(1)
        net = build_net(format_prototxt(get_deploy_net(definition)))
        initialise_soft_argmax_grid(net)
        weights = get_weights(net)
        for name in (layer.name for layer in definition.layer if layer.type == "BatchNorm"):
            weights[name][1][...] = weights[name][2][...] = 1  # the variance, and the weight of the running sums
        with safe_open(safetensors_path, "numpy") as tensors:
            for layer, names in self.tensor_names.items():
                weights[layer][: len(names)] = map(tensors.get_tensor, names)
        first_blobs = next(iter(weights.values()))
        first_blobs[0] = first_blobs[0].sum(axis=1, keepdims=True)
        training = TrainingRecord(data="ImageNet", source=self.repository)
        export_model(definition, weights, replace(self.create_metadata(definition), training=training), model_path)


def _download(repository: str, cache_directory: Path) -> Path:
    """Downloads anonymously, and writes only into `cache_directory`."""
    os.environ.update(HF_HOME=str(cache_directory), HF_HUB_DISABLE_TELEMETRY="1")  # read on import
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors", token=False))
    except Exception as error:  # the client's errors share no narrower type
        raise EdgemarkError(f"cannot download {repository} from Hugging Face: {error}") from error
