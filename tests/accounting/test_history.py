from ttft_exporter.accounting.history import MAX_SLICES, History
from ttft_exporter.accounting.tally import Split, Tally


def one_request():
    tally = Tally()
    tally.split = Split(1)
    return tally


def test_a_late_booking_for_long_ago_does_not_push_out_the_present():
    history = History(10, horizon=900)
    history.book("m", 5000, one_request())

    history.book("m", 100, one_request())
    history.forget(5001)

    assert [moment.start for moment in history.timelines()["m"]] == [5000]


def test_any_length_fits_in_a_bounded_number_of_slices_with_nothing_lost():
    history = History(1)
    for at in range(0, 86400, 60):
        history.book("m", at, one_request())

    assert len(history.timelines()["m"]) <= MAX_SLICES
    assert history.totals()["m"].split.requests == 1440
