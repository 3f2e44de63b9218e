"""Containers on crun, for trusted code. A guest shares the host's kernel, and saves only a disk."""
