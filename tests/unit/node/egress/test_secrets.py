import base64

from hypothesis import given, settings
from hypothesis import strategies as st

from previewer.masking import placeholder
from previewer.node.egress.secrets import Mask, SecretValues
from previewer.protocol import SecretRule

VALUE, MARK = b"sksksk_0123", placeholder("PAY").encode()
RULE = SecretRule(name="PAY", version="1", hosts=("a.test",), header="X-Key", per_minute=10**9)
PIECES = st.lists(st.sampled_from([VALUE, b"sk", b"s", b"_0123", b"\xff"]) | st.binary(max_size=4))


def inject(*headers):
    (values := SecretValues()).load([RULE], {"PAY": VALUE.decode()})
    return values.inject([RULE], list(headers))


@settings(derandomize=True)
@given(PIECES, st.integers(1, 12))
def test_a_stream_is_masked_alike_however_it_is_cut(pieces, size):
    data, mask = b"".join(pieces), Mask([VALUE])
    cut = (mask.feed(data[at : at + size]) for at in range(0, len(data), size))
    assert b"".join(cut) + mask.flush() == data.replace(VALUE, b"*" * len(VALUE))


@settings(derandomize=True)
@given(st.binary(max_size=9), st.binary(max_size=9))
def test_basic_credentials_are_swapped_and_their_echo_is_masked(before, after):
    ((_, sent),), mask = inject((b"x-KEY", b"bAsIc " + base64.b64encode(before + MARK + after)))
    assert base64.b64decode(sent[6:]) == before + VALUE + after
    assert set(mask.whole(sent[6:])) == set(b"*")


@settings(derandomize=True)
@given(st.binary())
def test_any_other_header_passes_as_it_is(text):
    headers = [(b"X-Key", b"Basic " + text), (b"X-Key", MARK), (b"Authorization", MARK)]
    assert inject(*headers)[0] == headers
