"""Many engines, pods found by DNS, and threads that die or stick."""

import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import ThreadingHTTPServer

import pytest

from harness.real.clients import fetch
from harness.real.processes import wait_for
from harness.real.servers import Scrape, send
from harness.simulators.vllm_metrics import Rank, scrape_text
from ttft_exporter import catalogue as c
from ttft_exporter.config import Config, Engine
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.status import State, Status
from ttft_exporter.monitor.accounts import EngineAccount
from ttft_exporter.sidecar import app, dns, watchers
from ttft_exporter.sidecar.served_models import ServedModels
from ttft_exporter.sidecar.watcher import Watcher
from ttft_exporter.sources.discovery import look_up

SERVICE = "llm.test"
GOOD = scrape_text(Rank().set(waiting=3))
threads_die = pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")


class Here:
    """A sidecar in this process."""

    def __init__(self, sidecar):
        self.sidecar, self.port = sidecar, sidecar.port

    def until(self, condition):
        return wait_for(lambda: condition(seen := Scrape(fetch(self.port).text)) and seen)

    def until_ready(self, *targets):
        def is_so(seen):
            return seen.by("ttft_engine_state", "target", state="ready") == dict.fromkeys(
                targets, 1
            )

        return self.until(is_so)


@pytest.fixture
def watch(stack, monkeypatch):
    monkeypatch.setattr(app, "_TEND_WITHIN_SECONDS", 0.02)

    def start(*engines, interval=0.05):
        config = Config(engines, gpus=False)
        return Here(stack.enter_context(app.sidecar(config, ("127.0.0.1", 0), interval)))

    return start


@pytest.fixture
def resolver(monkeypatch):
    """Its `answer` is a list of addresses, an error number, or an event to hang on."""

    def getaddrinfo(host, *arguments, **options):
        if host != SERVICE:
            return real(host, *arguments, **options | {"flags": socket.AI_NUMERICHOST})
        getaddrinfo.asked += 1
        if isinstance(answer := getaddrinfo.answer, threading.Event):
            answer.wait(60)
            answer = socket.EAI_AGAIN
        if isinstance(answer, int):
            raise socket.gaierror(answer, "Temporary failure in name resolution")
        return [(0, 0, 0, "", (address, 0)) for address in answer]

    real, getaddrinfo.asked = socket.getaddrinfo, 0
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return getaddrinfo


@pytest.fixture
def pods(serve, stack):
    """The port of three engines, on 127.0.0.1 to 127.0.0.3."""
    first = serve(GOOD)
    for host in ("127.0.0.2", "127.0.0.3"):
        other = ThreadingHTTPServer((host, first.port), first._server.RequestHandlerClass)
        threading.Thread(target=stack.enter_context(other).serve_forever, args=(0.02,)).start()
        stack.callback(other.shutdown)
    return first.port


def service(port):
    return replace(Engine.at(f"{SERVICE}:{port}"), dns=True)


def test_pods_are_followed_as_they_come_and_go(watch, resolver, pods):
    one, two, three = (f"127.0.0.{n}:{pods}" for n in (1, 2, 3))
    resolver.answer = ["127.0.0.1", "127.0.0.2"]
    here = watch(service(pods))
    here.until_ready(one, two)
    account = here.sidecar.monitor.engines[two]

    resolver.answer = ["127.0.0.3", "127.0.0.2"]
    seen = here.until_ready(two, three)

    assert one not in seen.text
    assert here.sidecar.monitor.engines[two] is account
    assert seen("ttft_exporter_source_up", source="dns") == 1


@pytest.mark.parametrize("failure", [socket.EAI_AGAIN, socket.EAI_NONAME])
def test_a_failed_look_up_keeps_the_last_list(watch, resolver, pods, failure, monkeypatch):
    resolver.answer, pod = ["127.0.0.2"], f"127.0.0.2:{pods}"
    here = watch(service(pods))
    here.until_ready(pod)

    resolver.answer = failure
    seen = here.until(lambda seen: seen("ttft_exporter_source_up", source="dns") == 0)
    assert seen("ttft_requests_waiting", target=pod) == 3

    monkeypatch.setattr(dns, "BELIEVE_NO_ADDRESS_AFTER_SECONDS", 0)
    asked = resolver.asked
    wait_for(lambda: resolver.asked > asked + 1)
    here.until_ready(*([] if failure == socket.EAI_NONAME else [pod]))  # scaled to zero, or not
    assert fetch(here.port, "/-/healthy").status == 200


def models(seen):
    info = (s.labels for s in seen.samples if s.name == c.ENGINE_INFO.name)
    return {labels["target"].partition(":")[0]: labels["model_name"] for labels in info}


def test_a_pod_that_has_never_answered_is_taken_for_its_services_model(
    watch, resolver, pods, monkeypatch
):
    monkeypatch.setattr(dns, "BELIEVE_NO_ADDRESS_AFTER_SECONDS", 0)
    resolver.answer = ["127.0.0.1"]
    here = watch(service(pods))
    (model,) = here.until(models).by("ttft_engine_info", "model_name")
    here.until(lambda seen: seen("ttft_exporter_polls_total") > 3)
    resolver.answer = socket.EAI_NONAME
    here.until_ready()

    resolver.answer = ["127.0.0.4"]

    seen = here.until(lambda seen: models(seen) and seen.state)
    assert (models(seen), seen.state) == ({"127.0.0.4": model}, "starting")
    assert seen("ttft_requests_waiting") is None


def pod(state, model=None):
    account = EngineAccount(Engine.at("127.0.0.1:1"), Status(state))
    if model:
        account.status = Status(state, reading=object())
        account.good_polls, account.serving = 1, frozenset({Pool(model)})
    return account


def test_no_model_is_guessed_where_a_service_has_several_or_a_pod_is_something_else():
    served, silent, other = ServedModels(), pod(State.DOWN), pod(State.UNREADABLE)
    a, b = pod(State.READY, "a"), pod(State.READY, "b")

    served.share([a, silent, other], 0)
    assert (silent.serving, other.serving) == (a.serving, frozenset())
    for now, answering in ((1, [a, b]), (600, [b]), (5000, [])):  # a may only be down
        served.share([*answering, silent], now)
        assert not silent.serving
    served.share([b, silent], 5001)
    assert silent.serving == b.serving != a.serving


def test_a_look_up_that_hangs_holds_up_nothing(watch, resolver, pods, stack):
    resolver.answer = threading.Event()
    stack.callback(resolver.answer.set)

    seen = watch(service(pods), Engine.at(f"127.0.0.1:{pods}")).until_ready(f"127.0.0.1:{pods}")

    assert (resolver.asked, seen("ttft_exporter_source_up", source="dns")) == (1, 0)


def test_no_pod_counts_twice(watch, resolver, pods):
    resolver.answer = ["::1"]
    assert look_up(SERVICE) == ["::1"]
    resolver.answer = ["127.0.0.1", "::1", "127.0.0.2", "127.0.0.2"]
    listed = replace(Engine.at(f"127.0.0.1:{pods}"), name="listed")

    seen = watch(replace(service(pods), name="chat"), listed).until_ready(
        "listed", f"chat/127.0.0.2:{pods}"
    )

    assert seen("ttft_requests_waiting") == 6


def test_the_systems_resolver_is_used(serve, start_sidecar):
    engine = serve(GOOD)

    sidecar = start_sidecar("--engine", f"localhost:{engine.port}", "--engine.dns")

    assert sidecar.until(lambda seen: seen("ttft_requests_waiting", target=engine.name) == 3)


def test_a_hundred_engines_are_read_while_one_hangs(watch, serve, stack):
    release = threading.Event()
    stack.callback(release.set)
    hung, server = serve(lambda _: release.wait(60)), serve(GOOD)
    server._server.socket.listen(200)
    others = [replace(Engine.at(f"{server.url}/{n}"), name=str(n)) for n in range(99)]

    here = watch(Engine.at(hung.url), *others, interval=60)
    wait_for(
        lambda: sum(bool(e.good_polls) for e in list(here.sidecar.monitor.engines.values())) == 99
    )
    ready = [line for line in fetch(here.port).text.splitlines() if re.search(r'"ready".* 1', line)]

    assert (len(ready), len(hung.seen)) == (99, 1)


def test_an_engine_that_is_slow_to_scrape_has_one_read_however_many_scrape_us(watch, serve, stack):
    def slowly(handler):
        answers.acquire(timeout=60)
        send(handler, GOOD)

    answers, engine = threading.Semaphore(0), serve(slowly)
    stack.callback(answers.release, 9)
    here = watch(Engine.at(engine.url))
    wait_for(lambda: engine.seen)

    with ThreadPoolExecutor(3) as prometheuses:
        statuses = [reply.status for reply in prometheuses.map(fetch, [here.port] * 9)]
    assert (statuses, len(engine.seen)) == ([200] * 9, 1)

    threading.Timer(0.5, answers.release).start()
    seen = here.until(lambda seen: seen("ttft_exporter_poll_duration_seconds"))
    assert seen("ttft_exporter_poll_duration_seconds") >= 0.5
    assert len(engine.seen) <= 2  # no burst to catch up


def test_a_stuck_watcher_leaves_no_state_or_gauge_standing(watch, serve, monkeypatch, stack):
    engine, release, take = serve(GOOD), threading.Event(), Watcher.take
    stack.callback(release.set)
    here = watch(Engine.at(engine.url))
    here.until_ready(engine.name)

    monkeypatch.setattr(Watcher, "take", lambda *given: release.wait(60) and take(*given))
    monkeypatch.setattr(watchers, "STALE_AFTER_SECONDS", 0.1)
    seen = here.until(lambda seen: seen("ttft_engine_state") is None)

    assert seen("ttft_requests_waiting") is None
    assert seen("ttft_waiting_seconds_total") is not None
    assert seen("ttft_exporter_last_read_timestamp_seconds")
    assert fetch(here.port, "/-/healthy").status == 200

    monkeypatch.setattr(app, "UNHEALTHY_AFTER_SECONDS", 0.1)
    assert wait_for(lambda: fetch(here.port, "/-/healthy").text == "a poller is stuck\n")
    release.set()
    assert here.until_ready(engine.name)("ttft_requests_waiting") == 3


@threads_die
def test_a_watcher_that_dies_is_started_again(watch, serve, monkeypatch):
    def die_once(*_):
        monkeypatch.setattr(Watcher, "take", take)
        raise SystemExit

    engine, take = serve(GOOD), Watcher.take
    here = watch(Engine.at(engine.url))
    here.until_ready(engine.name)

    monkeypatch.setattr(Watcher, "take", die_once)
    seen = here.until(lambda s: s("ttft_exporter_worker_restarts_total") and s.state == "ready")

    assert seen("ttft_exporter_worker_restarts_total") == 1


def test_a_part_that_dies_is_started_again_and_exports_once(watch):
    def run(stop):
        lives.append(len(lives) + 1)
        return lives[1:] and stop.wait()

    here, lives = watch(), []
    here.sidecar.keep("a part", run, lambda out: out.add(c.WAKES, ["part"], len(lives)))

    wait_for(lambda: lives[1:])
    seen = here.until(lambda seen: seen("ttft_exporter_worker_restarts_total"))

    assert [s.value for s in seen.samples if s.name == c.WAKES.name] == [2]


def test_a_part_that_cannot_export_costs_only_its_own_series(watch, serve, caplog):
    engine = serve(GOOD)
    here = watch(Engine.at(engine.url))
    here.sidecar.monitor.collectors.append(lambda _: 1 / 0)

    here.until_ready(engine.name)
    fetch(here.port)

    assert caplog.text.count("internal error while collecting metrics") == 1


@threads_die
def test_the_health_check_fails_once_nothing_can_be_restarted(watch, monkeypatch):
    here = watch()

    monkeypatch.setattr(watchers.Watchers, "tend", lambda *_: 1 / 0)

    assert wait_for(lambda: fetch(here.port, "/-/healthy").status == 503)
