"""Guest images, and the booted templates that machines are cloned from."""
