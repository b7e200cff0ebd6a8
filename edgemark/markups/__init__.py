"""Landmark markups: their definitions, conversions between them, and EEMD's pose bins."""
