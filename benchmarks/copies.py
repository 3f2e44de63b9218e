def measure(bench):
    yield from ()
