"""The steps on the way from a gateway's histogram to the series in names.py."""

from collections.abc import Callable
from typing import NamedTuple

from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import last_minute, last_scrapes

VANTAGE = {"serving_role": "both", "vantage": "gateway"}
AT_GATEWAY, AT_ENGINE = '{vantage="gateway"}', '{vantage="engine"}'

SEEN = "model:ttft_gateway_histogram:info"  # by model and `gateway`
JOINED = "model:ttft_gateway_joined:info"  # and `budget`
MARGIN = "model:ttft_gateway_bound_over_budget_seconds:max"  # by budget and `le`
ENGINE_RATE = "model:ttft_gateway_engine_requests:rate1m"
ENGINE_MEAN = "model:ttft_gateway_engine_first_token_seconds:mean1m"
SAME_REQUESTS = "model:ttft_gateway_same_requests:info"


class RateWindow(NamedTuple):
    words: str
    operation: str
    rate: Callable[[str], str]
    judged: str
    breaches: str
    certain: str

    def step(self, what: str) -> str:
        return f"model:ttft_gateway_{what}:{self.operation}"

    @property
    def requests(self) -> str:
        return self.step("histogram_count")

    @property
    def seconds(self) -> str:
        return self.step("histogram_sum")

    @property
    def beyond(self) -> str:
        return self.step("requests_beyond_bound")


MINUTE = RateWindow(
    "the last minute", "rate1m", last_minute, n.JUDGED_RATE, n.BREACH_RATE, n.CERTAIN_RATE
)
NOW = RateWindow(
    "the last two scrapes",
    "irate",
    last_scrapes,
    n.JUDGED_NOW,
    n.BREACH_NOW,
    "model:ttft_gateway_certain_breaches:irate",
)
