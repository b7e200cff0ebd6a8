"""Drawing landmarks on images."""
