"""The command's results: their records, formats and files."""
