"""Decoding images. `reader` is the entry point."""
