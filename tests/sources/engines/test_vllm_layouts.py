"""vLLM with data parallelism, offloaded caches, the Rust front end, and no network."""

import json

import pytest

from harness.engine_samples.vllm import COMPUTED, EXTERNAL, with_nixl
from harness.real.servers import send
from harness.replays import explained, replayed
from harness.simulators.vllm_metrics import ITL, Rank, scrape_text
from ttft_exporter.plumbing.address import parse_url
from ttft_exporter.sources.engines import read_scrape
from ttft_exporter.sources.polling import Poller

SNAPSHOT = "/cache/hub/models--acme--llama-3-8b/snapshots/0123abcd"
FETCHING = 'num_requests_kv_fetch_by_stage|stage="in_progress"'
LOOKUPS = "external_prefix_cache_queries_total"


def ranks_of(text):
    return [series for series in read_scrape(text).series.values() if series.timers]


def test_steps_answers_and_render_time_are_counted():
    rank = Rank().serve()
    rank.values |= {"iteration_tokens_total_count": 7, "request_generation_tokens_sum": 11}
    text = scrape_text(rank) + "".join(
        f'vllm:request_render_duration_seconds_sum{{model_name="llama",request_type="{kind}"}} 2\n'
        for kind in ("chat", "completion")
    )

    counted = map(read_scrape(text).counted, ("steps", "finished_output_tokens", "render_seconds"))
    assert list(counted) == [7, 11, 4]


@pytest.mark.parametrize(
    ("sizes", "tokens"),
    [
        ('kv_cache_size_tokens="1000",num_gpu_blocks="200"', 1000),
        ('kv_cache_size_tokens="None",num_gpu_blocks="200"', 1600),  # the blocks of both ranks
        ('num_gpu_blocks="None"', None),
    ],
)
def test_each_rank_has_its_own_kv_size(sizes, tokens):
    text = scrape_text(Rank(), Rank(engine="1")) + "".join(
        f'vllm:cache_config_info{{block_size="16",engine="{rank}",{sizes}}} 1.0\n' for rank in "01"
    )

    assert [series.kv_tokens for series in ranks_of(text)] == [tokens, tokens]


@pytest.mark.parametrize(
    ("external", "source", "transfers", "role"),
    [
        (16, None, 0, "prefill"),
        (300, None, 0, "prefill"),
        (400, "host", 0, "prefill"),
        (300, "disk", 4, "prefill"),  # a connector that times what it sends
        (396, None, 4, "decode"),
        (400, "p2p", 4, "decode"),
        (300, None, 4, None),
        (396, None, 0, None),
    ],
)
def test_the_role_of_a_worker_that_makes_one_token_a_request(external, source, transfers, role):
    rank = Rank().serve(4, decode=0)
    rank.buckets[ITL].clear()
    rank.values |= {EXTERNAL: external, COMPUTED: 400 - external}
    if source:
        rank.values[f'prompt_tokens_cached_by_source_total|source="{source}"'] = external

    (series,) = ranks_of(with_nixl(rank, [0.1] * transfers))

    assert (None if series.role_is_open else series.role) == role


def test_hits_in_an_offloaded_cache_make_no_decode_worker():
    rank = Rank().serve(4)
    rank.values |= {EXTERNAL: 396, COMPUTED: 4}
    rank.values['prompt_tokens_cached_by_source_total|source="host"'] = 396

    assert ranks_of(with_nixl(rank))[0].role == "both"


@pytest.mark.parametrize("second", [SNAPSHOT, "acme/llama-3-8b"])
def test_a_dump_names_the_model_that_a_snapshot_is_of(save, second):
    dump = save(scrape_text(Rank(SNAPSHOT).serve(2), Rank(second, engine="1").serve(3)))

    model = explained(dump)

    assert (model["model"], model["requests"]) == ("acme/llama-3-8b", 5)


@pytest.mark.parametrize(
    ("label", "listed", "name"),
    [
        ("/cache/modelscope/acme/llama", "acme/llama", "acme/llama"),
        (SNAPSHOT, SNAPSHOT, SNAPSHOT),  # it was started with the path
        (SNAPSHOT, None, "acme/llama-3-8b"),  # the list wants a key
        ("llama", "other", "llama"),
    ],
)
def test_a_live_engines_folder_gives_way_to_the_name_that_it_lists(serve, label, listed, name):
    rank = Rank(label)

    def answer(handler):
        if handler.path == "/metrics":
            send(handler, scrape_text(rank.serve()))
        elif handler.path == "/v1/models" and listed:
            send(handler, json.dumps({"data": [{"id": listed}]}))
        else:
            send(handler, "", 401 if handler.path == "/v1/models" else 404)

    poller = Poller(parse_url(serve(answer).url))
    polls = [poller.poll() for _ in range(3)]
    poller.close()

    assert [model["model"] for model in replayed(polls)["models"]] == [name]


@pytest.mark.parametrize(("lookups", "has_row"), [(0, False), (400, True)])
def test_the_gauge_of_transfers_counts_only_beside_a_connector(lookups, has_row):
    rank = Rank().serve(4)
    rank.values |= {FETCHING: 0, LOOKUPS: lookups}

    assert (ranks_of(scrape_text(rank))[0].transferring is not None) == has_row


def test_only_the_rust_front_end_takes_no_spans():
    open_metrics = "# TYPE vllm:num_preemptions counter\n"
    bare = scrape_text(Rank(), started_at=None)

    assert not read_scrape(open_metrics + bare).takes_spans
    assert read_scrape(open_metrics + scrape_text(Rank())).takes_spans
    assert read_scrape(bare).takes_spans
