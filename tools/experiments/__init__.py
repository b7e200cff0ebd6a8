"""Every recipe and experiment. `registry` lists them by make target."""
