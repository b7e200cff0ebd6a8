"""The report of `make reproduce`: both papers' rows beside ours. No module here may import Caffe."""
