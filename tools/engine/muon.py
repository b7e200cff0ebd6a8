"""Muon's orthogonalisation (Jordan et al., 2024), applied to Adam's update and at that update's norm.

A net then learns as fast in its weak directions as in its strong ones. There is no optimiser state, so Caffe's
snapshots still hold the whole run.
"""

import numpy as np

from edgemark.arrays import FloatArray
from edgemark.backends.pycaffe import caffe

_DAMPING = 1e-5  # of the largest squared singular value. Directions far below that are rounding noise


def orthogonalise_last_update(net: caffe.Net) -> None:
    """Corrects each weight matrix's last update, which the solver has subtracted from `data` and left in `diff`."""
    for blob in (blobs[0] for blobs in net.params.values()):
        if blob.data.ndim > 1 and blob.diff.any():
            blob.data[...] += compute_muon_correction(blob.diff.reshape(blob.shape[0], -1)).reshape(blob.data.shape)


def compute_muon_correction(update: FloatArray) -> FloatArray:
    """Returns `update` minus the matrix with its norm and singular vectors, but equal singular values."""
    if len(update) > update.shape[1]:
        return compute_muon_correction(update.T).T
    eigenvalues, vectors = np.linalg.eigh(update @ update.T)
    tiny = np.finfo(np.float32).tiny
    eigenvalues = np.maximum(eigenvalues / max(eigenvalues[-1], tiny), tiny)
    gains = (eigenvalues + _DAMPING) ** -0.5
    gains *= np.sqrt(eigenvalues.sum() / (eigenvalues @ gains**2))
    return np.asarray((vectors * (1 - gains)) @ vectors.T @ update)
