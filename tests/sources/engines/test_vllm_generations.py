"""Every naming and shape of vLLM's metrics gives the same answer."""

import re

import pytest

from harness.replays import each_second, explained, replayed
from harness.simulators.vllm_metrics import (
    DECODE,
    E2E,
    PREFILL,
    QUEUE,
    Rank,
    Request,
    drop,
    scrape_text,
)
from ttft_exporter.sources.engines import vllm

PHASES = {"overhead": 0.01, "queue": 0.5, "prefill": 0.1}


def busy(**labels):
    return Rank(**labels).serve(10, queue=0.5, cached=25).set(running=2, waiting=3, kv=0.4)


def old_names(text):
    text = text.replace("inter_token_latency", "time_per_output_token")
    text = text.replace("kv_cache_usage", "gpu_cache_usage").replace(":prefix_", ":gpu_prefix_")
    return drop(text, "by_source")


def in_blocks(text):
    return re.sub(r"(prefix_cache\S+) (\S+)", lambda m: f"{m[1]} {float(m[2]) / 16}", text)


def both_names(text):
    old = set(old_names(text).splitlines(True)) - set(text.splitlines(True))
    return text + "".join(sorted(old))


GENERATIONS = {
    "newest": lambda text: text,
    "before tokens by source": lambda text: drop(text, "by_source"),
    "old names": old_names,
    "hits in blocks": lambda text: in_blocks(old_names(text)),
    "old and new names": both_names,
    "no engine label": lambda text: text.replace('engine="0",', ""),
    "rewritten prefix": lambda text: text.replace("vllm:", "vllm_"),
    "ray": lambda text: text.replace("vllm:", "ray_vllm:"),
    "newer ray": lambda t: t.replace("vllm:", "ray_vllm_").replace("{e", '{ReplicaId="a",e'),
    "several API servers": lambda text: drop(text, "process_"),
}


@pytest.mark.parametrize("rewrite", GENERATIONS.values(), ids=GENERATIONS)
def test_each_generation_reads_the_same_saved_or_polled(rewrite, save):
    before, after = rewrite(scrape_text(Rank())), rewrite(scrape_text(busy()))

    for result in (explained(save(after)), replayed(each_second(before, after))["models"][0]):
        assert result["requests"] == 10
        assert result["phases"] == pytest.approx(PHASES)
        assert result["decode"] == pytest.approx({"mean": 0.5, "per_token": 0.05})
        assert result["prefix_cache_hit_ratio"] == pytest.approx(0.25)
        assert result["backlog"] == {"waiting": 3, "running": 2, "kv_cache_usage": 0.4}


def test_ranks_are_added_before_dividing(save):
    result = explained(
        save(scrape_text(Rank().serve(9, queue=0), Rank(engine="1").serve(1, queue=5)))
    )

    assert result["requests"] == 10
    assert result["phases"]["queue"] == pytest.approx(0.5)
    assert result["tail"]["phases"]["queue"] == pytest.approx(5)


def test_models_are_kept_apart():
    a, b = Rank("a"), Rank("b")
    polls = each_second(scrape_text(a, b), scrape_text(a.serve(2, queue=3), b.serve(4, prefill=3)))

    found = [(m["model"], m["requests"], m["verdict"]["phase"]) for m in replayed(polls)["models"]]

    assert found == [("a", 2, "queue"), ("b", 4, "prefill")]


def test_a_model_that_appears_later_counts_from_zero_only_if_it_is_new():
    a = Rank("a")
    polls = each_second(
        scrape_text(a), scrape_text(a, Rank("new").serve(2), Rank("old").serve(5000))
    )

    requests = {model["model"]: model["requests"] for model in replayed(polls)["models"]}

    assert requests == {"a": 0, "new": 2, "old": 0}


def test_an_engine_that_does_not_split_is_unattributed_and_no_phase_is_named(save):
    result = explained(save(drop(scrape_text(Rank().serve(4, queue=3)), QUEUE, PREFILL, DECODE)))

    assert result["phases"] == pytest.approx({"unattributed": 3.11})
    assert result["verdict"]["within_budget"] is False
    assert "phase" not in result["verdict"]


def test_v0_shows_histograms_late_and_its_first_request_counts_once():
    def v0(rank, *not_yet):
        hidden = [f"{name}_{part}" for name in not_yet for part in ("bucket", "sum", "count")]
        return drop(scrape_text(rank), *hidden).replace('engine="0",', "")

    rank, finishing = Rank(), (E2E, QUEUE, PREFILL, DECODE)
    scrapes = [v0(rank, "time_to_first_token_seconds", *finishing)]
    rank.first_token(Request(queue=0.5))
    scrapes.append(v0(rank, *finishing))
    rank.finish(Request(queue=0.5))

    result = replayed(each_second(*scrapes, v0(rank)))["models"][0]

    assert (result["requests"], result["budget"]["requests"]) == (1, 1)
    assert result["phases"] == pytest.approx(PHASES)


def test_caching_that_is_off_is_not_zero_hits(save):
    info = 'vllm:cache_config_info{enable_prefix_caching="%s",engine="0"} 1.0\n'
    text = scrape_text(Rank().serve(3))

    assert "prefix_cache_hit_ratio" not in explained(save(text + info % "False"))
    assert explained(save(text + info % "True"))["prefix_cache_hit_ratio"] == 0
    assert "if the model supports it" in " ".join(vllm.advise(vllm.read(text + info % "False")))


def test_time_per_token_is_not_time_per_step_under_speculation(save):
    rank = Rank().serve(1, decode=1.0, tokens=11)
    rank.values["generation_tokens_total"] = 41

    assert explained(save(scrape_text(rank)))["decode"]["per_token"] == pytest.approx(0.025)


def test_without_buckets_means_stand_and_nothing_is_made_up(save):
    result = explained(save(drop(scrape_text(Rank().serve(50, queue=0.5)), "_bucket")))

    assert result["phases"] == pytest.approx(PHASES)
    assert result["ttft"].keys() == {"mean"}
    assert "breaches" not in result["budget"]
    assert "within_budget" not in result["verdict"]
