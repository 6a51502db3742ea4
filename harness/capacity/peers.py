"""Two usual ways to predict p95 TTFT at another load, from the same polls and the true limits."""

import math
import statistics
from typing import NamedTuple


class Measured(NamedTuple):
    rate: float
    p95: float
    running: float  # on average
    most_running: float  # that the slots and the KV cache allow

    @classmethod
    def of(cls, log, slots, rate, p95):
        ticks = [tick for _, tick in log.backwards(math.inf)]
        running = statistics.fmean(tick.running for tick in ticks)
        kv_usage = statistics.fmean(tick.kv_usage for tick in ticks)
        return cls(rate, p95, running, min(slots, running / kv_usage if kv_usage else slots))

    def by_utilisation(self, rate):
        """Latency goes as 1 / (1 - utilisation), and utilisation as the load."""
        used = self.running / self.most_running
        left = 1 - used * rate / self.rate
        return self.p95 * (1 - used) / left if left > 0 else math.inf

    def by_mmc(self, rate):
        """Today's p95, with an M/M/c queue's 95th percentile of waiting in place of today's."""
        return max(self.p95 - self._wait(self.rate), 0) + self._wait(rate)

    def _wait(self, rate):
        service, servers = self.running / self.rate, max(round(self.most_running), 1)
        busy, blocked = rate * service, 1.0
        if busy >= servers:
            return math.inf
        for count in range(1, servers + 1):  # Erlang B, and from it Erlang C
            blocked = busy * blocked / (count + busy * blocked)
        waits = blocked / (1 - busy / servers * (1 - blocked))
        return math.log(waits / 0.05) * service / (servers - busy) if waits > 0.05 else 0.0
