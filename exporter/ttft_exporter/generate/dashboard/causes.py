"""The graphs of each phase and its causes, for whole models or for one replica."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard import styles
from ttft_exporter.generate.dashboard.frame import Line, Row
from ttft_exporter.generate.dashboard.panels import About, Panel, graph
from ttft_exporter.generate.dashboard.scopes import QueryScope
from ttft_exporter.model.phases import Phase

NO_RECORDS = "Needs per-request records. Run ttft check for the flags that turn them on."
NO_PROBE = "Needs a probe. Add probes: to a sidecar's config."
NO_GPU = "No GPU is read. Give the sidecar NVML, and leave --no-gpus off."
UNREPORTED = "No request was seen, or the engine does not report this."
HEIGHT = 7


def stack(
    scope: QueryScope, phases: dict[str, str], title: str, note: str, width: int = 1
) -> Panel:
    about = About(
        title,
        f"A request is counted when it finishes, so this trails by the length of an answer. {note} "
        "Bad: the stack is close to the dashed budget line; slow requests cross it long before the "
        "mean does.",
        "s",
        UNREPORTED,
    )
    return graph(about, phases | {"budget": scope.limit(c.BUDGET)}, stacked=True, width=width)


def quantiles(scope: QueryScope) -> Panel:
    about = About(
        "TTFT quantiles (estimate)",
        "At the engine, by when the first token came. Bad: p95 above the dashed budget line.",
        "s",
        UNREPORTED,
    )
    return graph(about, q.quantiles(scope) | {"budget": scope.limit(c.BUDGET)})


def queue(scope: QueryScope, collapsed: bool) -> Row:
    waits = graph(
        About(
            "Time spent waiting",
            "For each finished request. Large overhead is mostly hidden queueing behind other "
            "requests' long steps. Bad: queue above its own budget, the dashed line.",
            "s",
            UNREPORTED,
        ),
        {p.value: q.engine_time(scope, p) for p in (Phase.OVERHEAD, Phase.QUEUE, Phase.KV_TRANSFER)}
        | {"budget": q.phase_limit(scope, Phase.QUEUE)},
    )
    backlog = graph(
        About(
            "Waiting and running",
            "The earliest sign of a queue, and it counts clients that give up. Bad: requests wait "
            "while running sits at a ceiling: the slots are full.",
            "short",
            UNREPORTED,
        ),
        {"waiting": scope.level(c.WAITING), "running": scope.level(c.RUNNING)},
        {"waiting": styles.PHASES[Phase.QUEUE], "running": styles.coloured(styles.GREY)},
    )
    cache = graph(
        About(
            "KV cache in use",
            "On the fullest replica. Bad: near 100% while requests wait; more slots will not help.",
            "percentunit",
            UNREPORTED,
        ),
        {"fullest": scope.level(c.KV_USAGE)},
    )
    preemptions = graph(
        About(
            "Preemptions",
            "Requests put back in the queue because the KV cache is full. Bad: they continue.",
            "suffix:/s",
            UNREPORTED,
        ),
        {"preemptions": scope.rate(c.PREEMPTIONS)},
    )
    line = Line(HEIGHT, [waits, backlog, cache, preemptions])
    return Row("Queue: why do requests wait?", [line], collapsed)


def prefill(scope: QueryScope, collapsed: bool) -> Row:
    time = graph(
        About(
            "Prefill time",
            "For each finished request. Bad: above its own budget, the dashed line.",
            "s",
            UNREPORTED,
        ),
        {
            "prefill": q.engine_time(scope, Phase.PREFILL),
            "budget": q.phase_limit(scope, Phase.PREFILL),
        },
    )
    length = graph(
        About(
            "Prompt length, in tokens",
            "The mean of finished requests. Bad: the part that no cache held grows with prefill.",
            "short",
            UNREPORTED,
        ),
        {
            "whole": q.per_finish(scope, c.FINISHED_PROMPT_TOKENS),
            "not cached": q.per_finish(scope, c.FINISHED_COMPUTED_TOKENS),
        },
    )
    hits = graph(
        About(
            "Prefix cache hits",
            "The share of prompt tokens. Bad: a fall. A rise during preemption is no good news: "
            "recomputed requests count as hits.",
            "percentunit",
            UNREPORTED,
        ),
        {source: q.hit_ratio(scope, f"{source}_cache") for source in ("local", "external")},
    )
    speed = graph(
        About(
            "Prefill speed, in tokens",
            "Computed for each second of a request's prefill. Bad: a fall with prompts unchanged: "
            "decode crowds the steps, or a GPU is throttled.",
            "suffix:/s",
            UNREPORTED,
        ),
        {"speed": q.prefill_speed(scope)},
    )
    sized = graph(
        About(
            "Prefill time by prompt size",
            "From records. Bad: short prompts slow down too, so it is not their length.",
            "s",
            NO_RECORDS,
        ),
        {
            "up to {{up_to_tokens}}": q.per(
                scope.per("up_to_tokens"), c.SIZED_SECONDS, c.SIZED_REQUESTS
            )
        },
    )
    throttled = graph(
        About(
            "Busy time on a slowed GPU",
            "The share of busy time in which a GPU's clock was held well down. Bad: over half.",
            "percentunit",
            NO_GPU,
        ),
        {"slowed": q.per(scope, c.GPU_SLOWED, c.GPU_WATCHED)},
    )
    lines = [Line(HEIGHT, [time, length, hits]), Line(HEIGHT, [speed, sized, throttled])]
    return Row("Prefill: why is the prompt slow to compute?", lines, collapsed)


def decode(scope: QueryScope, collapsed: bool) -> Row:
    gap = graph(
        About(
            "Time per token",
            "Not part of TTFT, but slow decodes hold their slots for longer. Bad: above the "
            "dashed line, the per_token budget.",
            "s",
            UNREPORTED,
        ),
        {"mean": q.mean(scope, c.INTER_TOKEN), "budget": scope.limit(c.BUDGET_PER_TOKEN)},
    )
    output = graph(
        About(
            "Tokens generated",
            "By all requests together. Bad: near zero while requests run: a stall.",
            "suffix:/s",
            UNREPORTED,
        ),
        {"tokens": scope.rate(c.OUTPUT_TOKENS)},
    )
    length = graph(
        About(
            "Answer length, in tokens",
            "The mean of finished requests. Bad: a rise before the queue grows.",
            "short",
            UNREPORTED,
        ),
        {"mean": q.per_finish(scope, c.FINISHED_OUTPUT_TOKENS)},
    )
    whole = graph(
        About(
            "End to end p99 (estimate)",
            "From arrival to the last token. Bad: near your clients' timeout.",
            "s",
            UNREPORTED,
        ),
        {"p99": q.quantile(scope, 0.99, c.REQUEST_DURATION)},
    )
    line = Line(HEIGHT, [gap, output, length, whole])
    return Row("Decode: what happens after the first token?", [line], collapsed)


def traffic(scope: QueryScope) -> list[Panel]:
    ended = graph(
        About(
            "Requests ended",
            "In any way. Bad: a rise before the queue grows, or a fall to nothing.",
            "reqps",
            UNREPORTED,
        ),
        {"all": scope.rate(c.REQUESTS)},
    )
    failed = graph(
        About(
            "Failed at the engine",
            "The share of requests. Abandoned means that the client left before a first token, and "
            "is an estimate. Aborted means that it left later. Bad: any rise.",
            "percentunit",
            UNREPORTED,
        ),
        {"{{outcome}}": q.failures(scope, c.REQUESTS)},
    )
    return [ended, failed]
