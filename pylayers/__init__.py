"""Caffe Python layers. Prototxts and run digests contain their module names, class names and `param_str` keys."""
