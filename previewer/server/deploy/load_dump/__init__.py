"""The guest's command `load-dump`. Each deploy sends it in, so it needs only Python itself."""


class Refused(Exception):
    """The reason why a dump is not loaded, with the next step."""


CUT_SHORT = "The dump is cut short, so nothing was loaded. Make it again."
