"""Synthetic data in the real data sets' layouts, for the smoke budget and the tests."""
