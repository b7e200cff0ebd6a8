"""The EEMD paper's runs and experiments."""
