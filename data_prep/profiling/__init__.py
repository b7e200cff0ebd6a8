"""Face profiling (Zhu et al.): rendering a labelled photo of a face in other poses."""
