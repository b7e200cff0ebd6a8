"""Metrics, and the protocols that run models on labelled data."""
