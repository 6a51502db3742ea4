import pytest

from harness.simulators.vllm_metrics import T0
from ttft_exporter.accounting.history import MAX_SLICES, History, Subject
from ttft_exporter.accounting.tally import Split, Tally
from ttft_exporter.model.readings import Pool

SUBJECT = Subject(Pool("m"))


def one_request():
    tally = Tally()
    tally.split = Split(1)
    return tally


def filled(history, times):
    for at in times:
        history.advance(at)
        history.book(SUBJECT, at, one_request())
    return history.slices()


def test_a_late_booking_for_long_ago_does_not_push_out_the_present():
    history = History(900, width=10)
    history.book(SUBJECT, 5000, one_request())

    history.book(SUBJECT, 100, one_request())
    history.advance(5001)

    assert [piece.start for piece in history.slices()] == [5000]


def test_any_length_fits_in_a_bounded_number_of_slices_with_nothing_lost():
    slices = filled(History(), range(0, 86400, 60))

    assert len(slices) <= MAX_SLICES
    assert sum(piece.tally(SUBJECT).split.requests for piece in slices) == 1440


@pytest.mark.parametrize(("seconds", "width"), [(60, 1), (150, 2), (890, 8)])
def test_a_sidecar_and_a_recording_cut_the_same_polls_alike(seconds, width):
    times = [T0 + 3.3 + second for second in range(seconds)]

    live, replayed = (
        [(piece.start, piece.end, piece.tally(SUBJECT).split) for piece in filled(history, times)]
        for history in (History(900), History())
    )

    assert live == replayed
    assert live[0][1] - live[0][0] == width


def test_slices_stop_widening_once_they_cover_the_horizon():
    slices = filled(History(900), [*range(3000), *range(2000, 2100)])  # the clock is set back

    assert {piece.end - piece.start for piece in slices} == {8}


def test_a_late_booking_adds_to_a_slice_that_was_put_away():
    filled(history := History(), range(5))

    history.book(SUBJECT, 1.5, one_request())

    assert [piece.tally(SUBJECT).split.requests for piece in history.slices()] == [1, 2, 1, 1, 1]


def test_many_busy_models_get_wider_slices_and_lose_no_request(monkeypatch):
    monkeypatch.setattr("ttft_exporter.accounting.history.MAX_BYTES", limit := 150_000)
    history, subjects = History(900), [Subject(Pool(f"model-{n}")) for n in range(10)]
    for at in range(100):
        history.advance(at)
        for subject in subjects:
            history.book(subject, at, one_request())
    history.advance(200)

    slices = history.slices()

    assert sum(len(packed) for piece in slices for packed in piece.packed.values()) <= limit
    assert sum(piece.tally(s).split.requests for piece in slices for s in subjects) == 1000
