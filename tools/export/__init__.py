"""Export of trained Caffe nets to model files."""
