import time
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttft_exporter.explain.times import parse_window
from ttft_exporter.model.errors import ConfigError


def at(text):
    return datetime.fromisoformat(f"2026-03-{text}+01:00").timestamp()


NOW = at("10T09:00")


@pytest.fixture(autouse=True, scope="module")
def one_hour_east():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "typed",
    [
        *("11h", "11 hours ago", "-11h", "now-11h", "\u221211h", "last 11h", "22:00", "10pm"),
        *("yesterday 22:00", "Yesterday at 10 PM", "2026-03-09 22:00", " 2026/3/9\u00a022:00:00 "),
        *("2026-03-09T21:00Z", "2026-03-09 21:00:00 UTC", "2026-03-09T13:00:00.000-08:00"),
        *("2026-03-09 21:00:00.123 +0000 UTC", "21:00 UTC", "1773090000", "1773090000000"),
    ],
)
def test_one_time_as_people_type_it(typed):
    assert parse_window(typed, None, NOW) == (at("09T22:00"), NOW)


@pytest.mark.parametrize(
    ("typed", "hours"),
    [("an hour ago", 1), ("last day", 24), ("a week ago", 168), ("1w2d", 216), ("1.5 weeks", 252)],
)
def test_a_length_is_read_as_any_other_duration(typed, hours):
    assert parse_window(typed, None, NOW) == (NOW - hours * 3600, NOW)


@pytest.mark.parametrize(
    ("since", "until", "start", "end"),
    [
        (None, None, "10T08:00", "10T09:00"),
        (None, "03:00", "10T02:00", "10T03:00"),
        ("22:00", "02:00", "09T22:00", "10T02:00"),
        ("2026-03-04 22:00", "02:00", "04T22:00", "05T02:00"),
        ("22:00", "2026-03-05 02:00", "04T22:00", "05T02:00"),
        ("08:00", "09:30", "10T08:00", "10T09:00"),
        ("yesterday", "today", "09T00:00", "10T00:00"),
        ("1w", "now", "03T09:00", "10T09:00"),
        ("a week ago", "2d", "03T09:00", "08T09:00"),
    ],
)
def test_the_two_ends_are_read_together(since, until, start, end):
    assert parse_window(since, until, NOW) == (at(start), at(end))


@pytest.mark.parametrize(
    ("since", "until", "cause"),
    [
        ("03/04/2026", None, "day or month first"),
        ("22:00 CST", None, "write UTC or an offset"),
        ("2026-02-30", None, "no real time"),
        ("25:00", None, "no real time"),
        ("30", None, "not a time such as"),
        ("last night", None, "not a time such as"),
        ("", None, "not a time such as"),
        ("2027-01-01", None, "in the future"),
        ("1h", "2h", "must be before"),
        ("10s", None, "from a minute"),
        ("2020-01-01", None, "400 days"),
    ],
)
def test_what_is_ambiguous_or_impossible_is_refused(since, until, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_window(since, until, NOW)


PARTS = ["now", "-", "+", " ", ":", "T", "Z", "pm", "ago", "w", "h", "yesterday", "2026-03-09"]
typed = st.lists(st.sampled_from(PARTS) | st.text("0123456789.²", max_size=14), max_size=6)


@given(typed.map("".join), st.none() | typed.map("".join))
def test_any_text_gives_a_past_window_or_a_message(since, until):
    try:
        start, end = parse_window(since, until, NOW)
    except ConfigError:
        return
    assert 0 < start < end <= NOW
