"""The real server logic against a simulated node and GitHub, on a virtual clock.

`history.py` makes a list of events from a seed, `world.py` plays it, and `invariants.py` judges.

Its faults are lost, late and repeated webhooks, 404s from GitHub, restarts at any write, outages of
weeks, a lost or older database, a full disk, a reboot without KVM, crashed and ruined machines, and
calls that fail once, fail for ever, hang or lose their answer. One history in six polls GitHub.

It leaves out the node's own code, hypervisors, what runs inside a guest, git, backups, a fleet and
the HTTP layer. Its threads switch only where they wait, so it cannot find a race between two plain
statements. `tests/support/contract.py` holds the in-memory node to the real one.
"""
