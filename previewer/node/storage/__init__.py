"""Where machines and snapshots are kept, and what happens when that disk fills."""
