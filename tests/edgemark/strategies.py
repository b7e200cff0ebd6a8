"""Hypothesis strategies for geometry."""

import numpy as np
from hypothesis import strategies as st

from data_prep.synthetic.faces import sample_shape
from edgemark.transforms.roi import RotatedRoi

coordinates, lengths, angles = st.floats(-500, 500), st.floats(20, 300), st.floats(-3, 3)
rngs = st.integers(0, 10_000).map(np.random.default_rng)
boxes = st.builds(lambda x, y, w, h: np.array([x, y, x + w, y + h]), coordinates, coordinates, lengths, lengths)
rois = st.builds(RotatedRoi, coordinates, coordinates, lengths, angles)
face_shapes = rngs.map(lambda rng: 100 * sample_shape(rng))
