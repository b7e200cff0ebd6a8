"""What every tool shares: arguments, the workspace, result files and system information."""
