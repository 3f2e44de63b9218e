"""Machines, snapshots and networks. Runs as root and knows nothing of GitHub."""
