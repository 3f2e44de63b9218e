"""The real server logic against a simulated node and GitHub, on a virtual clock.

`history.py` makes a list of events from a seed, `world.py` plays it, and `invariants.py` judges.
"""
