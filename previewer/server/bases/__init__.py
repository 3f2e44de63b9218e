"""Warm bases: each origin's default branch, deployed, seeded and frozen for previews to clone.

A base has its own record and worker, and shares only `deploy/`, so no code for previews has to ask
whether it holds a base.
"""
