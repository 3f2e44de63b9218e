"""previewer beside its baselines, in one run. Needs root: see docs/performance.md."""
