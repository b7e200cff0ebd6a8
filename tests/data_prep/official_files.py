"""Writers of small files in the formats of the official downloads."""

import zipfile

import h5py
import numpy as np


def write_archive(path, members):
    """Writes a zip archive from a map of member names to their content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def write_aflw_crops(data_directory, numbers):
    """Writes empty crops whose yaw is their row index, and returns the directory of the arrays."""
    image_directory = data_directory / "AFLW_3DDFA/test.data/AFLW_GT_crop"
    image_directory.mkdir(parents=True)
    names, count = [f"image{number:05}.jpg" for number in numbers], len(numbers)
    for name in names:
        (image_directory / name).touch()
    image_directory.with_suffix(".list").write_text("\n".join(names))
    (directory := data_directory / "AFLW_3DDFA/test.configs").mkdir()
    np.save(directory / "AFLW_GT_crop_yaws.npy", np.arange(count, dtype=np.float32))
    np.save(directory / "AFLW_GT_crop_roi_box.npy", np.tile(np.uint16([0, 0, 240, 240]), (count, 1)))
    for point_count in (21, 68):
        np.save(directory / f"AFLW_GT_pts{point_count}.npy", np.ones((count, 2, point_count), np.float32))
    return directory


def write_afw(directory, boxes_by_name):
    """Writes empty images, and anno.mat like `save -v7.3`: reversed axes, cells as references, 1-based boxes."""
    directory.mkdir(parents=True, exist_ok=True)
    with h5py.File(directory / "anno.mat", "w", userblock_size=512) as file:
        group, rows = file.create_group("#refs#"), []

        def write_cell(data, dtype):
            return group.create_dataset(str(len(group)), data=np.array(data, dtype)).ref

        for name, boxes in boxes_by_name.items():
            (directory / name).touch()
            faces = [[write_cell([[x1 + 1, x2 + 1], [y1 + 1, y2 + 1]], float)] for x1, y1, x2, y2 in boxes]
            faces_cell = write_cell(faces, h5py.ref_dtype) if faces else write_cell([0, 0], np.uint64)
            if not faces:
                file[faces_cell].attrs["MATLAB_empty"] = 1
            name_cell, unused_cell = write_cell([[ord(letter)] for letter in name], np.uint16), write_cell([0], float)
            rows.append([name_cell, faces_cell, unused_cell, unused_cell])
        file["anno"] = np.array(rows, h5py.ref_dtype).T
