"""File formats: label files and LMDB records."""
