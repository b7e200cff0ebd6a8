"""The values that models return."""
