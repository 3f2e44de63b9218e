"""Ways to run a machine."""
