"""The multi-stage models `fast` and `accurate`: their recipes, assembly and calibration."""
