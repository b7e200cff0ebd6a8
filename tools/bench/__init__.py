"""Benchmarks: inference against dlib and MediaPipe, and training against stock Caffe and PyTorch."""
