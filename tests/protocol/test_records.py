from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onceseen_protocol.errors import BadRecordError
from onceseen_protocol.records import LabelledImage, Record, Seal, parse_record

SEAL = (("type", b"seal"),)


def test_a_label_header_alone_makes_a_training_image():
    assert parse_record(Record(b"x", (("label", b"apple"),))) == LabelledImage(b"x", "apple")


def test_names_are_compared_in_nfc_without_outer_spaces():
    record = Record(b"x", (("Label", " cafe\u0301 ".encode()), ("split", b"Validation")))
    assert parse_record(record) == LabelledImage(b"x", "café", "eval")


def test_a_seal_ignores_fields_that_a_later_release_adds():
    value = b'{"schema_version": 1, "batch": "b", "count": 3, "colour": "red"}'
    assert parse_record(Record(value, SEAL)) == Seal(schema_version=1, batch="b", count=3)


@given(st.text(st.characters(categories=["L", "N", "P"]), min_size=1, max_size=40))
def test_parsing_a_written_record_changes_nothing_more(label):
    once = parse_record(LabelledImage(b"x", label, "eval", label).to_record())
    assert parse_record(once.to_record()) == once


@pytest.mark.parametrize(
    ("value", "headers", "reason"),
    [
        (b"x", (), "no label"),
        (b"x", (("label", b"  "),), "empty"),
        (b"x", (("label", b"caf\xe9"),), "not UTF-8"),
        (b"x", (("label", b"a" * 201),), "longer than 200"),
        (b"x", (("label", b"a"), ("label", b"b")), "twice"),
        (b"x", (("label", b"a"), ("split", b"tset")), "train or eval"),
        (b"{}", (("type", b"forget"),), "unknown record type"),
        (b"{", SEAL, "malformed"),
        (b'{"batch": "b"}', SEAL, "schema_version"),
        (b'{"schema_version": 1, "batch": "b", "count": -1}', SEAL, "count"),
        (b'{"schema_version": 2}', SEAL, "upgrade"),
    ],
)
def test_a_malformed_record_names_its_fault(value, headers, reason):
    with pytest.raises(BadRecordError, match=reason):
        parse_record(Record(value, headers))


@given(
    st.binary(max_size=30),
    st.lists(
        st.tuples(
            st.sampled_from(["label", "Batch", "split", "type", "source", ""]),
            st.sampled_from([b"seal", b"eval", b" a "]) | st.binary(max_size=8),
        ),
        max_size=4,
    ),
)
def test_any_record_is_parsed_to_clean_names_or_refused(value, headers):
    with suppress(BadRecordError):
        image = parse_record(Record(value, tuple(headers)))
        assert (image.data, image.label) == (value, image.label.strip())
        assert image.label
