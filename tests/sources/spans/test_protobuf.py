"""The limits on a batch of spans, and what is kept of an odd one."""

import pytest

from harness.protobuf import field
from harness.real.clients import bloated_batches
from harness.simulators.otlp import export_body, export_message
from harness.simulators.vllm_metrics import Request
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import Record
from ttft_exporter.sidecar.otlp.field_limit import check_fields
from ttft_exporter.sources.spans import MODEL, TARGET, Skipped, protobuf

SPAN = export_message([Request()]).resource_spans[0].scope_spans[0].spans[0].SerializeToString()
EMPTY_SPAN = field(2, b"")
DIVISIONS = {
    "one scope": lambda spans: field(1, field(2, EMPTY_SPAN * spans)),
    "a scope each": lambda spans: field(1, field(2, EMPTY_SPAN) * spans),
    "a resource each": lambda spans: field(1, field(1, b"") + field(2, EMPTY_SPAN)) * spans,
    "beside empty ones": lambda spans: field(1, field(2, b"")) * 9 + DIVISIONS["one scope"](spans),
}


def read(body):
    check_fields(body)
    return protobuf.decode(body)


def spans_of(*spans):
    (batch,) = read(field(1, field(2, b"".join(field(2, span) for span in spans))))
    return batch.spans


def attribute(key, text, number=9):
    return field(number, field(1, key) + field(2, field(1, text)))


@pytest.mark.parametrize("divided", DIVISIONS.values(), ids=DIVISIONS)
def test_the_limit_is_100_000_spans_however_they_are_divided(divided):
    assert sum(len(batch.spans) for batch in read(divided(100_000))) == 100_000
    with pytest.raises(UnreadableError, match="over 100,000 spans"):
        read(divided(100_001))


def test_the_limit_is_150_000_fields_in_large_parts():
    assert read(field(1, b"") * 150_000) == []
    with pytest.raises(UnreadableError, match="over 150,000 spans and other parts"):
        read(field(1, b"") * 150_001)


def test_the_limit_is_1_000_000_fields_around_the_spans(monkeypatch):
    assert protobuf.MAX_FIELDS_CUT == 1_000_000
    monkeypatch.setattr(protobuf, "MAX_FIELDS_CUT", 1000)  # a million take seconds

    assert read(field(1, field(2, b"") * 999)) == []
    for body in (field(2, b"") * 1000, field(2, field(2, field(5, b"\xff") * 998))):
        with pytest.raises(UnreadableError, match="over 1,000 spans and other parts"):
            read(field(1, body))


def test_a_real_batch_of_the_full_size_is_read():
    count = (8 << 20) // len(field(2, SPAN)) - 1

    spans = spans_of(*[SPAN] * count)

    assert len(spans) == count
    assert all(isinstance(span, Record) for span in spans)


ODD_FIELDS = {
    "a name of bad UTF-8": field(5, b"\xff"),
    "a key of bad UTF-8": attribute(b"\xff", b"a"),
    "a value of bad UTF-8": attribute(b"gen_ai.prompt", b"cut \xe6\xa8"),
    "a model of bad UTF-8": attribute(MODEL.encode(), b"\xff"),
    "an event of bad UTF-8": field(11, field(2, b"\xff")),
    "a long prompt": attribute(b"gen_ai.prompt", b"a" * (1 << 20)),
    "many events": field(11, field(2, b"token")) * 20_000,
}


@pytest.mark.parametrize("odd", ODD_FIELDS.values(), ids=ODD_FIELDS)
def test_an_odd_field_costs_neither_its_span_nor_the_batch(odd):
    plain, *others = spans_of(SPAN, SPAN + odd, odd + SPAN)

    assert isinstance(plain, Record)
    assert others == [plain, plain]


def test_a_resource_with_bad_utf8_still_names_its_target():
    resource = attribute(TARGET.encode(), b"a", 1) + attribute(b"host.name", b"\xff", 1)

    (batch,) = read(field(1, field(2, field(2, SPAN)) + field(1, resource)))

    assert (batch.target, len(batch.spans)) == ("a", 1)


@pytest.mark.parametrize("name", bloated_batches(1 << 16))
def test_bloat_is_passed_over_and_never_decoded_at_once(name, monkeypatch):
    body, decoded, sizes = bloated_batches(1 << 20)[name], protobuf._decoded, []

    def measured(*arguments):
        message = decoded(*arguments)
        sizes.append(message.ByteSize())
        return message

    monkeypatch.setattr(protobuf, "_decoded", measured)

    (batch,) = read(body)

    assert set(batch.spans) <= {Skipped.OTHER, Skipped.INVALID}
    assert max(sizes) <= 16 << 10


@pytest.mark.parametrize("body", [bytes(8), export_body([Request()])[:-1], field(1, b"\x12\x05")])
def test_what_is_not_protobuf_is_refused(body):
    with pytest.raises(UnreadableError, match="it is not an OTLP"):
        read(body)
