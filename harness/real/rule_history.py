"""Has a real store evaluate the generated rules over its past, and writes back what they give."""

import re

import yaml

from harness.real.remote_write import encode_samples, encode_series, with_ends, write
from ttft_exporter.config.units import parse_duration
from ttft_exporter.generate import generated_files


def rule_groups(monitoring):
    files = generated_files(monitoring)
    loaded = (yaml.safe_load(text) for name, text in files.items() if name.endswith(".rules.yml"))
    return [group for content in loaded for group in content["groups"]]


def in_order_of_need(groups):
    """Each rule with its interval, after the rules that it reads.

    The gateway's rules both read and add to some series, so a cycle is broken in file order.
    """
    waiting = [(rule, round(parse_duration(g["interval"]))) for g in groups for rule in g["rules"]]
    reads = {id(rule): set(re.findall(r"\w+:\w+:\w+", rule["expr"])) for rule, _ in waiting}
    while waiting:
        ready = (
            (rule, interval)
            for rule, interval in waiting
            if not any(x is not rule and x.get("record") in reads[id(rule)] for x, _ in waiting)
        )
        chosen = next(ready, None) or _cycle_breaker(waiting, reads)
        waiting.remove(chosen)
        yield chosen


def _cycle_breaker(waiting, reads):
    makers = {rule.get("record") for rule, _ in waiting if "labels" not in rule}
    unblocked = (x for x in waiting if not reads[id(x[0])] & makers - {x[0].get("record")})
    gateways_first = sorted(unblocked, key=lambda x: "gateway" not in str(x[0].get("record")))
    return (gateways_first or waiting)[0]


def backfill(store, groups, start, end):
    for rule, interval in in_order_of_need(groups):
        found = store.api("query_range", query=rule["expr"], start=start, end=end, step=interval)
        written = []
        for series in found["result"]:
            labels, points = series["metric"] | rule.get("labels", {}), series["values"]
            if "alert" in rule:
                labels |= {"alertname": rule["alert"], "alertstate": "firing"}
                points = list(_firing(points, interval, parse_duration(rule.get("for", "0s"))))
            if points:
                labels["__name__"] = rule.get("record", "ALERTS")
                samples = encode_samples(with_ends(points, interval, end))
                written.append(encode_series(labels, samples))
        if written:
            write(store, written)


def _firing(points, interval, hold):
    since = last = None
    for at, _ in points:
        since, last = (since if last == at - interval else at), at
        if at - since >= hold:
            yield at, 1
