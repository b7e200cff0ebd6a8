"""The face detector and the landmark models."""
