"""Training data: file formats, data set readers, augmentation, samplers and LMDB builders."""
