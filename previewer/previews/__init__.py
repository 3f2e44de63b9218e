"""A preview's life: what is wanted of it, and the reconciler that makes it so."""
