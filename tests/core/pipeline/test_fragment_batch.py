from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tracegrade.core.pipeline.fragment_batch import pack, unpack
from tracegrade.core.traces.model import Decoded, Encoding, Fragment, Rejection

fragments = st.builds(
    Fragment,
    st.text(max_size=5),
    st.binary(max_size=8),
    st.binary(max_size=8),
    st.sampled_from(Encoding),
    st.sampled_from([b"", b"span", b"x" * 400_000]),
    st.sampled_from([b"", b"one", b"two"]),
)


@given(st.lists(fragments, max_size=8))
def test_fragments_come_back_in_order_from_batches_that_fit_a_default_topic(given_fragments):
    payloads = pack(
        Decoded([replace(fragment) for fragment in given_fragments], [Rejection("line 1", "bad")])
    )
    batches = [unpack(payload, "here") for payload in payloads]
    assert [f for batch in batches for bundle in batch.bundles for f in bundle.fragments] == given_fragments
    assert [r for batch in batches for r in batch.rejections] == [Rejection("line 1", "bad")]
    assert max(map(len, payloads)) < 1_000_000


@given(st.binary(max_size=40).filter(lambda data: data[1:2] != b"\x01"))
def test_anything_else_becomes_a_dead_letter(data):
    assert [rejection.position for rejection in unpack(data, "here").rejections] == ["here"]


def test_the_first_format_version_is_still_read():
    stored = b"\x95\x01\x91\x93\xcb@$\x00\x00\x00\x00\x00\x00\xc4\x01o\x91\x96\xa1t\xc4\x01s\xc4\x00\x00\xc4\x01d\xc4\x00\x90\x80\x80"  # noqa: E501
    [arrival] = unpack(stored, "here").arrivals(offset=7, size=0, replayed=False)
    assert (arrival.time, arrival.fragments) == (
        10,
        [Fragment("t", b"s", b"", Encoding.SPAN_PROTOBUF, b"d", b"o")],
    )
