"""The transforms from an image and a region of interest to a net's input, for both training and inference."""
