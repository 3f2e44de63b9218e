"""Inputs for the property tests of parsers."""

import copy

from hypothesis import strategies as st

ODD_VALUES = (None, True, 0, -1, 1.5, 2**31, 2**63, 10**30, "", "a", "²", "../a", "\0", [], {})


def soup(*words):
    """Random bytes seldom get past a parser's first check, so its own words are mixed in."""
    marks = st.sampled_from([*words, *" \t\r\n\0;:=/\\\"'`()[]{}#@<>%.,-"])
    return st.lists(marks | st.text(max_size=3), max_size=30).map("".join)


@st.composite
def damaged(draw, *samples, words=()):
    """One of these sound texts or byte strings, with up to three parts of it replaced."""
    sample = draw(st.sampled_from(samples))
    junk = st.binary(max_size=4) if isinstance(sample, bytes) else st.text(max_size=4)
    for _ in range(draw(st.integers(0, 3))):
        at, length = draw(st.integers(0, len(sample))), draw(st.sampled_from((0, 1, 4, 99999)))
        new = draw(st.sampled_from(words) | junk if words else junk)
        sample = sample[:at] + new + sample[at + length :]
    return sample


@st.composite
def altered(draw, document, values=()):
    """This sound JSON, with up to three values in it replaced."""
    holder = [copy.deepcopy(document)]
    for _ in range(draw(st.integers(0, 3))):
        parent, key = draw(st.sampled_from(list(_places(holder))))
        parent[key] = copy.deepcopy(draw(st.sampled_from((*values, *ODD_VALUES))))
    return holder[0]


def _places(parent):
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        if isinstance(value, dict | list):
            yield from _places(value)
        yield parent, key
