"""What the command line and the dashboard both do for an operator."""
