"""What the product makes of a run's polls, by the way that `ttft explain` and `ttft plan` take."""

from bisect import bisect_left
from dataclasses import replace

from ttft_exporter.config import Config, Engine
from ttft_exporter.monitor.monitor import Monitor
from ttft_exporter.monitor.pipeline import Pipeline

SPAN_DELAY_SECONDS = 3


def watched_by_the_product(deployment, ran, *, knows_slots=True, has_spans=False, every=1):
    """Returns its monitor. `every`: the seconds between polls."""
    monitor = Monitor(Config().with_ttft(deployment.budget))
    slots = deployment.slots if knows_slots else None
    engines = [replace(Engine.at(f"replica-{n}:8000"), slots=slots) for n in range(len(ran.polls))]
    pipelines = [Pipeline(e, monitor, in_sidecar=False, expects_records=has_spans) for e in engines]
    records = sorted(ran.records if has_spans else (), key=lambda record: record.finished_at)
    finishes, sent = [record.finished_at for record in records], 0
    for polls in list(zip(*ran.polls, strict=False))[::every]:
        due = bisect_left(finishes, polls[0].at - SPAN_DELAY_SECONDS)
        for pipeline, poll in zip(pipelines, polls, strict=True):
            pipeline.take(poll, records[sent:due])
        sent = due
    for pipeline in pipelines:
        pipeline.finish()
    return monitor


def report_of(monitor):
    (model,) = monitor.window().report().models
    return model
