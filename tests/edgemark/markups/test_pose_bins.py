import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgemark.markups.pose_bins import CLASS_COUNTS, PoseBin, get_class_index, list_pose_bins, list_pose_classes


def test_class_schemes_match_the_paper():
    assert [len(list_pose_classes(class_count)) for class_count in CLASS_COUNTS] == [2, 3, 5, 6, 7, 10, 14]
    names = " ".join(pose_class.name for pose_class in list_pose_classes(7))
    assert names == "-70to90 -45to70 -15to45 0to15 15to45 45to70 70to90"
    assert [pose_bin.markup.point_count for pose_bin in list_pose_bins(14)] == [68] * 4 + [39] * 4


@given(st.sampled_from(CLASS_COUNTS), st.floats(-110, 110), st.floats(-50, 50))
def test_pose_is_in_the_bin_of_its_class_after_flipping(class_count, yaw, pitch):
    pose_classes = list_pose_classes(class_count)
    pose_bin, is_flipped = pose_classes[get_class_index(class_count, yaw, pitch)]
    assert pose_bin.contains(abs(yaw) if class_count == 2 else -yaw if is_flipped else yaw, pitch)
    assert pose_classes[get_class_index(class_count, -yaw, pitch)].pose_bin == pose_bin


def test_margin_widens_pose_bin_on_every_side():
    pose_bin = PoseBin(15, 45, pitch_sign=-1)
    yaws, pitches = np.array([[10, -9], [50, -9], [30, 5], [-30, -9], [5, -9], [30, 9]]).T
    assert not pose_bin.contains(yaws, pitches).any()
    assert pose_bin.contains(yaws, pitches, margin_degrees=7).tolist() == [True] * 3 + [False] * 3
