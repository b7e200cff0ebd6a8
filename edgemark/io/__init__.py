"""Reading and writing files: images, videos, .pts files and model metadata."""
