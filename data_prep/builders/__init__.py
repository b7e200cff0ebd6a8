"""Builders that convert data sets to LMDBs. Each does nothing if its LMDB is up to date."""
