"""`ttft probe` and the sidecar's probes, as users run them; some through a real nginx."""

import json
import signal
import time

import pytest

from harness.probing import probed, probed_until_each_has
from harness.real.nginx import COMPRESSING, nginx_before
from harness.real.processes import get, wait_for
from harness.real.servers import send, ttft
from harness.simulators.staged_engine import StagedEngine, chunk, event, open_stream
from harness.simulators.worked_example import AROUND, ENGINE, HELD, TRUTH
from ttft_exporter.config.loader import load_config
from ttft_exporter.demo.engine import MODEL, SimulatedEngine
from ttft_exporter.demo.scheduler import Hardware
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.probe.prober import Prober

REQUESTS = "ttft_probe_requests_total"


def test_the_worked_example_comes_out_through_nginx(serve, tmp_path):
    engine = serve(StagedEngine(**ENGINE))
    with nginx_before(engine.port, tmp_path, **AROUND) as front:
        report = probed_until_each_has(TRUTH, front.url, "--direct", engine.url, env=front.env)
        untrusted = ttft("probe", front.url)
    (model,), (request,) = report["models"], report["probes"]

    assert (model["model"], model["vantage"], model["requests"]) == ("llama", "client", 1)
    assert model["ttft"]["mean"] == pytest.approx(request["ttft"])
    assert model["phases"]["queue"] == pytest.approx(engine.answer.served[-1].queue)
    assert request["network"]["tls"] >= AROUND["network"]
    assert (request["engine_timing"], request["buffered"]) == ("metrics", False)
    assert (untrusted.returncode, "not trusted" in untrusted.stderr) == (1, True)


@pytest.mark.parametrize("path", [HELD, {**HELD, "directives": COMPRESSING}], ids=["plain", "gzip"])
def test_nginx_holding_the_stream_moves_the_time_to_delivery(serve, tmp_path, path):
    engine = serve(StagedEngine(pace=0.06))
    truth = {"prefill": 0.05, "delivery": 0.9}  # until the 16th token
    with nginx_before(engine.port, tmp_path, gateway=0.1, **path) as front:
        report = probed_until_each_has(
            truth, front.url, "--direct", engine.url, "--budget", ".2", env=front.env
        )
    verdict = report["models"][0]["verdict"]

    assert report["probes"][0]["buffered"]
    assert (verdict["within_budget"], verdict["phase"]) == (False, "delivery")
    assert "A proxy holds the stream back" in verdict["advice"]


def test_a_bare_url_is_enough_and_says_what_would_show_more(serve):
    result = ttft("probe", serve(StagedEngine()).name)

    assert result.returncode == 0
    assert "llama (seen by the client)" in result.stdout
    assert "direct address" in " ".join(result.stdout.split())
    assert "delivery" not in result.stdout


def test_the_cache_comparison_shows_a_hit_and_stays_out_of_the_budget():
    with SimulatedEngine(Hardware(), 0).running() as engine:
        engine.ready.wait()
        report = probed(engine.url, "--compare-cache", "--count", "2", "--max-tokens", "2")
    uncached, cached = (report["cache_comparison"][kind] for kind in ("uncached", "cached"))

    assert (report["models"][0]["model"], report["models"][0]["requests"]) == (MODEL, 2)
    assert report["probes"][1]["at"] - report["probes"][0]["at"] > 0.99
    assert uncached["cached_tokens"] == 0
    assert cached["cached_tokens"] > 1200
    assert uncached["phases"]["prefill"] > 0.26


def test_a_failed_probe_exits_1_with_its_cause_and_still_prints_json(serve):
    server = serve(lambda handler: send(handler, '{"message": "slow\\u001b[2J down"}', 429))

    result = ttft("probe", server.url, "--model", "m", "--count", "5", "--json")
    report = json.loads(result.stdout)

    assert (result.returncode, len(server.seen)) == (1, 1)
    assert "HTTP 429: slow\\x1b[2J down" in result.stderr
    assert report["probes"][0]["outcome"] == "rate_limited"
    assert "within_budget" not in report["models"][0]["verdict"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{model: m}", "needs a url"),
        ("{url: 'ftp://a'}", r"probes\[0\].url: .*http://"),
        ("{url: a, interval: 100ms}", "from 1s"),
        ("{url: a, max_tokens: 100000}", "4096 at most"),
        ("{url: a}, {url: 'a/v1'}", "give each a name"),
        ("{url: a, api_key: x}", "did you mean 'api_key_"),
        ("{url: 'https://a', api_key_env: sk-secret}", "not the key itself$"),
        ("{url: 'https://u:p@a', api_key_env: K}", "give one of"),
        ("{url: a, api_key_env: K}", "unencrypted"),
        ("{url: a, direct: [b, 'c:x']}", r"direct\[1\]"),
        (", ".join(["{url: a}"] * 51), "over 50 probes"),
    ],
    ids=range(11),
)
def test_a_bad_probe_is_refused_with_its_cause(save, entry, message):
    with pytest.raises(ConfigError, match=message):
        load_config(str(save(f"probes: [{entry}]")))


def test_a_direct_engines_metrics_are_read_with_its_own_token_and_no_other_is_sent_it(serve, save):
    staged = StagedEngine(queue=0.4, pace=0)

    def guarded(handler):
        has_token = handler.headers.get("Authorization") == "Bearer metrics-token"
        return staged(handler) if has_token else send(handler, "", 401)

    engine, other, path = serve(guarded), serve(StagedEngine()), serve(staged)
    save("metrics-token", "token")
    config = save(
        f"engines: [{{url: '{engine.url}', bearer_token_file: token}}]\n"
        f"probes: [{{url: '{path.url}', direct: ['{engine.url}/v1', '{other.url}']}}]"
    )

    result = Prober(*load_config(str(config)).probes).run()

    assert result.timed_by == "metrics"
    assert result.phases["queue"] >= 0.4
    assert other.seen
    assert not any("Authorization" in request.headers for request in other.seen + path.seen)


def test_a_prober_alone_exports_the_clients_vantage(serve, save, start_sidecar):
    engine = serve(StagedEngine(queue=0.4, pace=0))
    path = serve(engine.answer)
    save("secret-key\n", "key")
    probe = f"name: edge, url: '{path.url}', direct: '{engine.url}', location: <paris>"
    config = save(
        f"engines: []\nbudgets: [{{ttft: 100ms}}]\n"
        f"probes: [{{{probe}, interval: 1s, api_key_file: key}}]"
    )
    began, sidecar = time.monotonic(), start_sidecar("--config", config)

    seen = sidecar.until(lambda seen: (seen(REQUESTS, outcome="ok") or 0) >= 2)
    count = seen("ttft_probe_first_token_seconds_count", location="<paris>", model_name="llama")
    overruns = seen.by("ttft_budget_overrun_seconds_total", "phase", vantage="client")
    html = get(sidecar.url)

    assert len(engine.answer.served) <= time.monotonic() - began + 1
    assert path.seen[0].headers["Authorization"] == "Bearer secret-key"
    assert seen("ttft_probe_phase_seconds_total") == pytest.approx(
        seen("ttft_probe_first_token_seconds_sum")
    )
    assert seen("ttft_budget_certain_breaches_total", target="edge", serving_role="both") == count
    assert seen.by(REQUESTS, "probe_location") == seen.by(REQUESTS, "location")
    assert overruns["queue"] >= 0.4 * count
    assert seen(REQUESTS, outcome="timeout") == overruns["cold_start"] == 0
    assert seen.state is None
    assert "location=&lt;paris&gt;" in html
    assert "secret-key" not in html + seen.text + sidecar.log


def test_failures_are_counted_and_only_a_wait_past_the_budget_is_a_breach(
    serve, save, start_sidecar
):
    def reasoning(handler):
        open_stream(handler)
        handler.wfile.write(event(chunk(reasoning="a")) + event("[DONE]"))

    servers = {
        "hung": serve(lambda _: time.sleep(3)),
        "limited": serve(lambda handler: send(handler, "", 429, Retry_After=600)),
        "locked": serve(lambda handler: send(handler, "", 401)),
        "reasoning": serve(reasoning),
    }
    entries = [
        f"{{name: {name}, url: '{server.url}', model: m, interval: 1s, timeout: 1.5s}}"
        for name, server in servers.items()
    ]
    config = save(f"engines: []\nbudgets: [{{ttft: 1.4s}}]\nprobes: [{', '.join(entries)}]")
    sidecar = start_sidecar("--config", config)

    seen = sidecar.until(
        lambda seen: seen(REQUESTS, outcome="timeout") and seen(REQUESTS, target="locked") >= 2
    )
    breaches = seen.by("ttft_budget_breaches_total", "target")

    assert breaches["hung"] == seen(REQUESTS, target="hung", outcome="timeout") > 0
    assert seen("ttft_budget_requests_total", target="locked") == 0
    assert seen(REQUESTS, outcome="rate_limited") == len(servers["limited"].seen) == 1
    assert seen("ttft_probe_first_token_seconds_count", target="hung") == 0
    assert seen("ttft_probe_phase_seconds_total", phase="delivery") is None
    assert seen("ttft_probe_first_reasoning_token_seconds_count") > 0
    assert seen("ttft_probe_first_answer_token_seconds_count") == 0
    assert sidecar.log.count("probe locked: unauthorized") == 1
    assert "it wants a key" in get(sidecar.url)


def test_a_reload_starts_and_ends_probes_and_leaves_the_others_alone(serve, save, start_sidecar):
    server = serve(StagedEngine(pace=0))

    def configure(*names):
        entries = (f"{{name: {name}, url: '{server.url}', interval: 1h}}" for name in names)
        return save(f"engines: []\nprobes: [{', '.join(entries)}]")

    sidecar = start_sidecar("--config", configure("kept", "gone"))
    sidecar.until(lambda seen: seen(REQUESTS) == 2)
    configure("kept", "new")
    sidecar.process.send_signal(signal.SIGHUP)

    wait_for(lambda: sidecar.scrape().by(REQUESTS, "target") == {"kept": 1, "new": 1})
    assert len(server.answer.served) == 3
