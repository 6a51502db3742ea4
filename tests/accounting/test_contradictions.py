"""A split is withheld when the engine's TTFT histogram rules it out, and only then."""

import random
from dataclasses import replace

import pytest

from harness.replays import each_second, explained, replayed
from harness.simulators.vllm_metrics import DECODE, E2E, T0, Rank, Request, polls_of, scrape_text

NOTE = "do not fit its own TTFT histogram"


class Swapped(Rank):
    """Times prefill as decode, and decode as prefill."""

    def finish(self, request):
        super().finish(replace(request, prefill=request.decode, decode=request.prefill))


def is_withheld(model):
    return any(NOTE in note for note in model.get("notes", ()))


@pytest.mark.parametrize(("prefill", "decode"), [(0.1, 7.0), (7.0, 0.1)])
def test_dumps_and_polls_keep_the_ttft_and_withhold_the_split(save, prefill, decode):
    requests = [Request(T0 + at, prefill=prefill, decode=decode) for at in range(30)]
    polls = list(polls_of(requests, ranks=[Swapped()] * 30))
    middle, last = save(polls[20].body, "middle"), save(polls[-1].body, "last")
    live, joined_late = (replayed(some)["models"][0] for some in (polls, polls[20:]))

    for model in (explained(last), explained(middle, last), live, joined_late):
        assert is_withheld(model)
        assert sum(model["phases"].values()) == pytest.approx(prefill + 0.01)
        assert model["phases"]["unattributed"] == pytest.approx(prefill + 0.01)
        assert "phase" not in model["verdict"]


def test_the_split_comes_back_after_one_wild_request():
    rank = Rank()
    scrapes = [scrape_text(rank.serve()) for _ in range(5)]
    rank.sums[E2E] += 3600  # the wall clock was set while it decoded
    scrapes += [scrape_text(rank.serve()) for _ in range(16)]

    (model,) = replayed(each_second(*scrapes))["models"]

    assert is_withheld(model)
    assert sum(model["phases"].values()) == pytest.approx(0.11)
    assert model["phases"]["prefill"] == pytest.approx(0.1 * 19 / 20)


@pytest.mark.parametrize("seed", range(6))
def test_a_sound_split_stands_in_overload(save, seed):
    """Queues build and drain, long answers finish late, and some clients hang up."""
    draw = random.Random(seed)
    requests = [
        Request(
            T0 + draw.uniform(0, 30),
            queue=draw.choice([0, 0, draw.uniform(0, 40)]),
            decode=draw.choice([0.05, 30]),
            hangs_up=seed % 2 and draw.random() < 0.4,
        )
        for _ in range(draw.choice([8, 60]))
    ]
    polls = list(polls_of(requests, interval=4))
    first, second = sorted(draw.sample(range(8, len(polls)), 2))
    dumps = save(polls[first].body, "first"), save(polls[second].body, "second")

    models = [*replayed(polls)["models"], *replayed(polls[first:])["models"]]
    assert not any(map(is_withheld, [*models, explained(*dumps), explained(dumps[0])]))


def test_waits_that_ended_with_no_token_contradict_nothing(save):
    """vLLM's Rust front end times the clients that give up in the queue."""
    rank = Rank().serve(5)
    for _ in range(5):
        rank.first_token(Request())  # these are still decoding
        rank.finish(Request(queue=30, prefill=0, decode=0))
    rank.values['request_success_total|finished_reason="abort"'] = 5
    assert rank.sums[E2E] - rank.sums[DECODE] > 150

    assert not is_withheld(explained(save(scrape_text(rank))))
