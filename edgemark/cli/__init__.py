"""The `edgemark` command."""
