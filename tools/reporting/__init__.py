"""Markdown tables, plots and contact sheets."""
