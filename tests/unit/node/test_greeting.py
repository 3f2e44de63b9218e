import ssl
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from previewer.node.greeting import named_hosts


def client_hello(name):
    context, sent = ssl.create_default_context(), ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()


@pytest.mark.parametrize(
    ("greeting", "names"),
    [
        (client_hello("a.example"), ["a.example"]),
        (b"GET / HTTP/1.1\r\nHOST:a.example:80\r\n\r\n", ["a.example"]),
        (b"GET / HTTP/1.1\nHost: a.example\nHost: b.example\n\n", ["a.example", "b.example"]),
    ],
    ids=["tls", "http", "twice"],
)
def test_names_are_known_only_once_the_greeting_is_whole(greeting, names):
    assert named_hosts(greeting[:-1]) is None
    assert named_hosts(greeting) == names


@given(st.integers(1, 300), st.binary(max_size=50))
def test_a_damaged_greeting_raises_nothing(position, damage):
    hello = client_hello("a.example")
    names = named_hosts(hello[:position] + damage + hello[position + len(damage) :])
    assert names is None or len(names) <= 1
