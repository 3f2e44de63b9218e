"""A commit's check on the code host, which pull requests and branches both get."""
