"""Augmentations of one image or crop."""
