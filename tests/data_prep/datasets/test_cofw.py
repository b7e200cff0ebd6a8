import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from data_prep.datasets.annotations import read_grey_image
from data_prep.datasets.cofw import FIRST_OCCLUDED, read_cofw
from data_prep.datasets.registry import COFW
from edgemark import EdgemarkError
from edgemark.geometry.affine import invert_affine, transform_points
from edgemark.markups.builtin import COFW29
from edgemark.transforms.roi import RotatedRoi


def write_matlab_file(data_directory, subset, images, points, boxes):
    """Writes like MATLAB's `save -v7.3`: a text header, reversed axes, a cell array as references, 1-based points."""
    suffix, points, boxes = {"train": "Tr", "test": "T"}[subset], np.array(points) + 1, np.array(boxes)
    (data_directory / "cofw").mkdir(exist_ok=True)
    with h5py.File(data_directory / "cofw" / f"COFW_{subset}.mat", "w", userblock_size=512) as file:
        references = [file.create_dataset(f"#refs#/{index}", data=image.T).ref for index, image in enumerate(images)]
        file.create_dataset(f"Is{suffix}", data=[references], dtype=h5py.ref_dtype)
        file[f"phis{suffix}"] = np.hstack([points[..., 0], points[..., 1], np.ones(points.shape[:2])]).T
        file[f"bboxes{suffix}"] = np.hstack([boxes[:, :2] + 1, boxes[:, 2:] - boxes[:, :2]]).T


def test_matlab_file_and_directory_give_the_same_faces(synthetic_data, tmp_path):
    faces = read_cofw(synthetic_data, "test")
    images = [read_grey_image(face.image)[:, :-9] for face in faces]
    write_matlab_file(tmp_path, "test", images, [face.points for face in faces], [face.box for face in faces])
    for actual, expected, image in zip(read_cofw(tmp_path, "test"), faces, images, strict=True):
        assert np.array_equal(read_grey_image(actual.image), image)
        assert actual.points == pytest.approx(expected.points)
        assert actual.box == pytest.approx(expected.box)
        assert actual.image_id == expected.image_id


@settings(max_examples=15)
@given(
    arrays(np.uint8, st.sampled_from([(3, 5), (4, 2, 3)])),
    arrays(float, (2, 29, 2), elements=st.floats(-100, 3000)),
)
def test_matlab_file_round_trip(tmp_path_factory, image, points):
    data_directory = tmp_path_factory.mktemp("data")
    write_matlab_file(data_directory, "test", [image] * 2, points, [(0, 1, 20, 31)] * 2)
    for face, expected in zip(read_cofw(data_directory, "test"), points, strict=True):
        assert np.array_equal(face.image, image)
        assert face.points == pytest.approx(expected, abs=1e-9)
        assert face.box.tolist() == [0, 1, 20, 31]


def test_only_occluded_faces_are_held_out_in_both_formats(synthetic_data, tmp_path):
    count = FIRST_OCCLUDED + 79
    images, points = np.zeros((count, 2, 2), np.uint8), np.ones((count, 29, 2))
    write_matlab_file(tmp_path, "train", images, points, [(0, 0, 1, 1)] * count)
    train, validation = ([face.image_id for face in read_cofw(tmp_path, split)] for split in ("train", "validation"))
    assert validation == [face.image_id for face in read_cofw(synthetic_data, "validation")]
    assert len({*train, *validation}) == len(train) + len(validation) == count
    assert 8 < len(validation) < 25


@pytest.mark.parametrize("defect", ["truncated", "not HDF5", "training file", "68 points"])
def test_unreadable_matlab_file_error_names_the_file(tmp_path, defect):
    points = np.ones((1, 68 if defect == "68 points" else 29, 2))
    subset = "train" if defect == "training file" else "test"
    write_matlab_file(tmp_path, subset, [np.zeros((40, 40), np.uint8)], points, [(0, 0, 1, 1)])
    content = (tmp_path / "cofw" / f"COFW_{subset}.mat").read_bytes()
    content = {"truncated": content[:-900], "not HDF5": b"MATLAB 5.0 MAT-file"}.get(defect, content)
    (tmp_path / "cofw" / "COFW_test.mat").write_bytes(content)
    with pytest.raises(EdgemarkError, match=r"COFW_test\.mat: cannot be read as COFW's"):
        read_cofw(tmp_path, "test")


@pytest.mark.parametrize(
    ("edit_rows", "message"),
    [
        (lambda rows: rows[:-1], r"0012\.pts: no box for it"),
        (lambda rows: [*rows, rows[1]], r"0001\.jpg must be listed once"),
        (lambda rows: [*rows, "0099.jpg,1,2,3,4"], r"0099\.jpg: listed in boxes\.csv, but does not exist"),
    ],
)
def test_mismatch_between_boxes_csv_and_directory_is_an_error(synthetic_data, tmp_path, edit_rows, message):
    boxes_path = shutil.copytree(synthetic_data / "cofw" / "test", tmp_path / "cofw" / "test") / "boxes.csv"
    boxes_path.write_text("\n".join(edit_rows(boxes_path.read_text().splitlines())))
    with pytest.raises(EdgemarkError, match=message):
        read_cofw(tmp_path, "test")


@pytest.mark.parametrize(("coordinate", "box"), [(np.nan, (0, 0, 9, 9)), (1, (0, 0, 0, 9)), (1, (0, 0, np.inf, 9))])
def test_invalid_label_error_names_the_face(tmp_path, coordinate, box):
    points = [np.ones((29, 2)), np.full((29, 2), coordinate)]
    write_matlab_file(tmp_path, "test", np.zeros((2, 4, 4), np.uint8), points, [(0, 0, 9, 9), box])
    with pytest.raises(EdgemarkError, match="face 2: expected finite"):
        read_cofw(tmp_path, "test")


def test_missing_dataset_error_refers_to_make_data(tmp_path):
    with pytest.raises(EdgemarkError, match="make data"):
        COFW.read(tmp_path, "train")


def test_real_mean_shape_is_symmetric_under_flip_indices(real_data):
    def align_points(points):
        return transform_points(invert_affine(RotatedRoi.from_points(points, COFW29, 1).get_matrix(1)), points)

    mean = np.mean([align_points(face.points) for face in read_cofw(real_data, "train")], axis=0)
    assert (mean * (-1, 1))[list(COFW29.flip_indices)] == pytest.approx(mean, abs=0.012)
    for side in ("right", "left"):
        eye, pupil = (mean[COFW29.parts[f"{side}_{part}"].indices].mean(axis=0) for part in ("eye", "pupil"))
        assert pupil == pytest.approx(eye, abs=0.01)
    assert mean[COFW29.pupils[0], 0] < 0, "the subject's right is the image's left"
