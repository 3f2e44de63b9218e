import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from previewer.common.names import MAX_NAME
from previewer.common.proxy.editing import Answer
from previewer.server.gateway.translation import Translation
from previewer.server.gateway.view_hosts import KEY_LENGTH, ViewHosts, new_view_name, view_name_in

HOSTS = ViewHosts("shop", "shop---0123456789", "k" * KEY_LENGTH, "p.test")
CASES = [
    ("https://shop.p.test/a", "https://VIEW.p.test/a"),
    ("wss://shop--api.p.test:8443", "wss://VIEW--api--kkkkkkkkkkkk.p.test:8443"),
    ("//eu.acme.shop.p.test", "//VIEW---eu---acme.p.test"),
    (r"https:\/\/shop.p.test\/", r"https:\/\/VIEW.p.test\/"),
    (r"https:\u002F\u002Fshop.p.test", r"https:\u002F\u002FVIEW.p.test"),
    ("?to=https%3A%2F%2Facme.shop.p.test%2F", "?to=https%3A%2F%2FVIEW---acme.p.test%2F"),
    ("Visit shop.p.test.", "Visit VIEW.p.test."),
    ('<script integrity="sha384-a">', '<script unchecked="sha384-a">'),
    *((each, each) for each in ("a@shop.p.test", "my-shop.p.test", "shop.p.test.org", "é shop")),
]


def translated(chunks, kind="text/html"):
    async def body():
        for each in chunks:
            yield each

    async def collect():
        Translation(HOSTS).response(answer := Answer(200, [("Content-Type", kind)]))
        return b"".join([each async for each in (answer.filters or [lambda same: same])[0](body())])

    return asyncio.run(collect())


@given(st.lists(st.sampled_from(CASES), min_size=1), st.integers(1, 40))
def test_a_body_is_translated_wherever_its_chunks_end(cases, size):
    text, expected = (
        " ".join(each).replace("VIEW", HOSTS.name) for each in zip(*cases, strict=True)
    )
    data = text.encode()
    assert translated([data[n : n + size] for n in range(0, len(data), size)]).decode() == expected


def test_what_is_not_text_passes_unchanged():
    assert translated([b" shop.p.test "], "application/pdf") == b" shop.p.test "


@pytest.mark.parametrize("name", ["a", "shop-pr-12", "abcdefghijklm-n", "n" * MAX_NAME])
@pytest.mark.parametrize("form", ["{}", "{}--" + "p" * 20, "{}--my-api", "acme.{}", "eu.acme.{}"])
def test_each_host_has_one_label_that_leads_back_to_it(name, form):
    hosts = ViewHosts(name, new_view_name(name), "0" * KEY_LENGTH, "p.test")
    label = hosts.for_view(form.format(name))
    assert len(label) <= 63 and "." not in label
    assert (view_name_in(label), hosts.for_preview(label)) == (hosts.name, form.format(name))
