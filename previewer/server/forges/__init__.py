"""Code hosts. `forge.py` is what the server asks of one, and each has a folder that answers it."""
