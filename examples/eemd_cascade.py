"""Runs the EEMD cascade on one face in pycaffe, from the files of `make export`, and prints its points as JSON.

python examples/eemd_cascade.py out/zoo/eemd.json docs/astronaut.jpg --box 178 82 272 176 --draw drawn.png
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import caffe
import numpy as np
from PIL import Image, ImageDraw, ImageOps
from preprocessing import create_roi, extract_input, get_crop_matrix, merge_contour_maps, transform_points


class EemdCascade:
    """The cascade that a manifest describes. Each net is loaded on first use."""

    def __init__(self, manifest_path: Path) -> None:
        self._zoo_directory, self._manifest = manifest_path.parent, json.loads(manifest_path.read_text())
        if (self._manifest.get("kind"), self._manifest.get("format_version")) != ("cascade", 1):
            raise ValueError(f"{manifest_path}: expected a manifest of kind 'cascade' and format_version 1")
        self._nets: dict[str, caffe.Net] = {}

    def predict_points(self, image: np.ndarray, box: Sequence[float]) -> tuple[str, np.ndarray]:
        """Returns the name of the pose class, and the points in image pixels: (68, 2), or (39, 2) in profile."""
        roi, margin, size = create_roi(box), self._manifest["margin"], self._manifest["size"]

        # 1. The classifier selects the pose class.
        matrix = get_crop_matrix(roi, margin=margin, size=size)
        (probabilities,) = self._run_net(self._manifest["classifier"], extract_input(image, matrix, size))
        pose_class = self._manifest["classes"][probabilities.argmax()]

        # 2. A class and its flip share their nets, so the crop may have to be flipped.
        matrix = get_crop_matrix(roi, margin=margin, size=size, flip=pose_class["flip"])
        crop = extract_input(image, matrix, size)

        # 3. The CDN predicts the contours of the crop and of each local window.
        local_windows = [np.array(local_window) for local_window in pose_class["local_windows"]]
        inputs = [crop, *(extract_input(image, matrix @ local_window, size) for local_window in local_windows)]
        crop_map, *window_maps = (self._run_net(pose_class["cdn"], data)[0][0, 0] for data in inputs)
        contour_map = merge_contour_maps(crop_map, window_maps, local_windows)

        # 4. The MDN regresses the points. If the class has a head, that replaces the MDN's layers after fc4.
        coordinates, features = self._run_net(pose_class["mdn"], np.hstack([crop, contour_map[None, None]]))
        if pose_class["head"]:
            (coordinates,) = self._run_net(pose_class["head"], features)

        # 5. The matrix reverses the flip of the coordinates, and flip_indices that of the point order.
        points = transform_points(matrix, coordinates.reshape(-1, 2))
        return pose_class["name"], points[pose_class["flip_indices"]] if pose_class["flip"] else points

    def _run_net(self, entry: dict[str, Any], data: np.ndarray) -> list[np.ndarray]:
        if entry["caffemodel"] not in self._nets:
            prototxt_path, weights_path = (str(self._zoo_directory / entry[key]) for key in ("prototxt", "caffemodel"))
            self._nets[entry["caffemodel"]] = caffe.Net(prototxt_path, caffe.TEST, weights=weights_path)
        blobs = self._nets[entry["caffemodel"]].forward(entry["outputs"], data=data)
        return [blobs[name].copy() for name in entry["outputs"]]  # the next forward pass overwrites the blobs


def main() -> None:
    """Runs the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("image", type=Path, help="an 8-bit image")
    parser.add_argument("--box", type=float, nargs=4, required=True, help="x1 y1 x2 y2, from the brows to the chin")
    parser.add_argument("--draw", type=Path, help="the output path of the image with the points")
    arguments = parser.parse_args()
    image = ImageOps.exif_transpose(Image.open(arguments.image)).convert("RGB")
    pose_class, points = EemdCascade(arguments.manifest).predict_points(np.asarray(image), arguments.box)
    print(json.dumps({"pose_class": pose_class, "points": points.round(2).tolist()}))
    if arguments.draw:
        for point in points.round().tolist():
            ImageDraw.Draw(image).circle(point, radius=max(np.ptp(points[:, 1]) // 100, 1), fill="lime")
        image.save(arguments.draw)


if __name__ == "__main__":
    main()
