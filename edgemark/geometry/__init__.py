"""Boxes, affine maps and head poses. Coordinates are (x, y) and 0-based, with pixel centres at integers."""
