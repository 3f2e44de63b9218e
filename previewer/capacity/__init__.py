"""What the host can do at once: build slots, and the memory of awake machines."""
