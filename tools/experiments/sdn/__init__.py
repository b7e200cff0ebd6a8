"""The SDN paper's experiments."""
