"""Random, augmented training samples from an LMDB. The data layers in `pylayers` batch them."""
