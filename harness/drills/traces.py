"""Real arrival times and token counts, from ../shared/data/traces."""

import csv
import itertools
import json
import random
from datetime import datetime
from functools import cache
from typing import NamedTuple

from harness.captures import DATA

TRACES = DATA / "traces"
CHAT, CODE, MOONCAKE = "conversation", "code", "mooncake"
MOONCAKE_BLOCK, MOONCAKE_TICK = 512, 3.0
MOONCAKE_SHRINK = 10  # its prompts reach 123,000 tokens, which no budget of seconds could hold


class Arrival(NamedTuple):
    at: float
    prompt: int
    cached: int
    output: int


def arrivals(trace, start, per_second, seed):
    """For ever: from a seeded place in the trace, slowed or sped up to this mean rate."""
    rows = _mooncake() if trace == MOONCAKE else _azure(trace)
    length = rows[-1].at - rows[0].at
    pace = len(rows) / length / per_second
    first = random.Random(seed).randrange(len(rows))
    for index in itertools.count(first):
        lap, place = divmod(index, len(rows))
        row = rows[place]
        yield row._replace(at=start + (row.at - rows[first].at + lap * length) * pace)


@cache
def _azure(name):
    with (TRACES / f"azure-2023-{name}.csv").open(newline="") as file:
        return [
            Arrival(datetime.fromisoformat(f"{at[:26]}Z").timestamp(), int(prompt), 0, int(output))
            for at, prompt, output in list(csv.reader(file))[1:]
        ]


@cache
def _mooncake():
    """A block hits if any earlier request had it. Arrivals are spread over their rounded tick."""
    seen, rows, spread = set(), [], random.Random(0)
    for line in (TRACES / "mooncake-conversation-15min.jsonl").read_text().splitlines():
        row = json.loads(line)
        hits = len(list(itertools.takewhile(seen.__contains__, row["hash_ids"])))
        seen.update(row["hash_ids"])
        prompt = row["input_length"] // MOONCAKE_SHRINK + 1
        cached = min(hits * MOONCAKE_BLOCK // MOONCAKE_SHRINK, prompt - 1)
        at = row["timestamp"] / 1000 + spread.uniform(0, MOONCAKE_TICK)
        rows.append(Arrival(at, prompt, cached, row["output_length"]))
    return sorted(rows)
