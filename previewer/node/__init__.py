"""The node, which manages machines, snapshots and networks as root, and knows no code host."""
