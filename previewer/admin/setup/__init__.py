"""`previewer setup`: the configuration file, and what each code host needs made."""
