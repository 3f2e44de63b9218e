"""The proxy in front of every preview."""
