"""Has a real store evaluate the generated rules over its past, and writes back what they give."""

import re
from graphlib import TopologicalSorter

import yaml

from harness.real.remote_write import encode_samples, encode_series, with_ends, write
from ttft_exporter.config.units import parse_duration
from ttft_exporter.generate import generated_files


def rule_groups(monitoring):
    files = generated_files(monitoring)
    loaded = (yaml.safe_load(text) for name, text in files.items() if name.endswith(".rules.yml"))
    return [group for content in loaded for group in content["groups"]]


def in_order_of_need(groups):
    """Each rule with its interval, after the other rules whose series it reads."""
    rules = [(rule, round(parse_duration(g["interval"]))) for g in groups for rule in g["rules"]]
    needs = {
        index: [at for at, (maker, _) in enumerate(rules) if at != index and _reads(rule, maker)]
        for index, (rule, _) in enumerate(rules)
    }
    return [rules[index] for index in TopologicalSorter(needs).static_order()]


def _reads(rule, maker):
    """Several rules may record one name, each with labels that a reader can ask for."""
    if maker.get("record", "no name") not in rule["expr"]:
        return False
    own = maker.get("labels", {})
    return any(
        all(
            label not in own or own[label] in values.split("|")
            for label, values in re.findall(r'(\w+)=~?"([\w|-]+)"', matchers)
        )
        for matchers in re.findall(rf"{maker['record']}\b(\{{.*?\}})?", rule["expr"])
    )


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
