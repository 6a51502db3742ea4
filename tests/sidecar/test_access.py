"""TLS, client certificates and passwords on the sidecar's own port."""

import base64
import http.client
import signal
import ssl

import bcrypt
import hypothesis
import pytest
import yaml
from hypothesis import strategies as st

from harness.real import stores
from harness.real.certificates import Authority
from harness.real.clients import fetch
from harness.real.processes import wait_for
from harness.real.servers import Scrape, ttft
from harness.simulators.vllm_metrics import Rank, scrape_text
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.sidecar.access import AccessControl
from ttft_exporter.sidecar.app import Sidecar

PASSWORD = "pässword: hunter2"
HASH = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()
USERS = {"basic_auth_users": {"prometheus": HASH.replace("$2b$", "$2y$")}}  # as htpasswd writes
TLS = {"cert_file": "server.crt", "key_file": "server.key"}
MUTUAL = TLS | {"client_ca_file": "ca.crt", "client_auth_type": "RequireAndVerifyClientCert"}


def basic(user="prometheus", password=PASSWORD):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@pytest.fixture
def ca(tmp_path):
    authority = Authority(tmp_path)
    authority.issue("server")
    return authority


@pytest.fixture
def write(save):
    return lambda settings: save(yaml.safe_dump(settings), "web.yml")


@pytest.fixture
def guard(write, stack):
    def start(settings):
        access, sidecar = AccessControl(str(write(settings))), Sidecar(1.0)
        access.load()
        stack.enter_context(sidecar.running(("127.0.0.1", 0), access))
        return access, sidecar.port

    return start


def test_prometheus_scrapes_over_tls_with_a_password_and_a_certificate(
    ca, write, serve, start_sidecar, tmp_path, stack
):
    tls = MUTUAL | {"client_allowed_sans": ["prometheus.monitoring"]}
    web = write({"tls_server_config": tls, **USERS})
    sidecar = start_sidecar("--engine", serve(scrape_text(Rank())).url, "--web.config.file", web)
    cert, key = map(str, ca.issue("prometheus", "prometheus.monitoring"))
    right = {
        "scheme": "https",
        "tls_config": {"ca_file": str(ca.file), "cert_file": cert, "key_file": key},
        "basic_auth": {"username": "prometheus", "password": PASSWORD},
        "static_configs": [{"targets": [sidecar.url.removeprefix("http://")]}],
    }
    jobs = {
        "right": right,
        "wrong password": right | {"basic_auth": {"username": "prometheus", "password": "no"}},
        "no certificate": right | {"tls_config": {"ca_file": str(ca.file)}},
        "plain": right | {"scheme": "http"},
    }
    scrapes = [{"job_name": name, "scrape_interval": "1s", **job} for name, job in jobs.items()]
    prometheus = stack.enter_context(stores.prometheus(tmp_path, {"scrape_configs": scrapes}))

    ready = wait_for(lambda: prometheus.query('ttft_engine_state{state="ready"} == 1'), 60)
    ups = wait_for(lambda: len(found := prometheus.query("up")) == len(jobs) and found)

    assert [series["metric"]["job"] for series in ready] == ["right"]
    assert [up["metric"]["job"] for up in ups if up["value"][1] == "1"] == ["right"]
    assert "hunter2" not in sidecar.log
    assert "Traceback" not in sidecar.log

    # As cert-manager renews it: no signal, and the web config itself does not change.
    renewed = Authority(tmp_path, "renewed")
    renewed.issue("server")
    port = int(sidecar.url.rpartition(":")[2])
    assert wait_for(lambda: fetch(port, tls=renewed.client((cert, key)), Authorization=basic()))


def test_a_kubelet_needs_no_secret_and_gets_only_the_health_check(ca, guard):
    _, port = guard({"tls_server_config": MUTUAL, **USERS})

    assert fetch(port, "/-/healthy").text == "ok\n"
    for path in ("/metrics", "/", "/-/healthy/../../metrics"):
        assert fetch(port, path, Authorization=basic()).text == "This port speaks HTTPS.\n"


def test_only_the_right_password_opens_any_route(guard):
    _, port = guard(USERS)
    wrong = ["", "Basic", "Basic ?", "Basic é", f"Bearer {HASH}", basic(password=HASH)]
    wrong += [basic(user="other"), basic(password=""), basic(password="x\0" * 200)]

    for path in ("/metrics", "/"):
        assert fetch(port, path, Authorization=basic()).status == 200
        assert {fetch(port, path, Authorization=given).status for given in wrong} == {401}
    assert fetch(port).headers["WWW-Authenticate"].startswith("Basic ")


def test_a_right_password_is_hashed_once_and_ends_with_its_rotation(guard, write, monkeypatch):
    access, port = guard(USERS)
    checks, check = [], bcrypt.checkpw
    monkeypatch.setattr(bcrypt, "checkpw", lambda *given: checks.append(1) or check(*given))

    assert [fetch(port, Authorization=basic()).status for _ in range(3)] == [200] * 3
    assert len(checks) == 1

    write({"basic_auth_users": {"prometheus": bcrypt.hashpw(b"new", bcrypt.gensalt(4)).decode()}})
    access.load()

    assert fetch(port, Authorization=basic()).status == 401
    assert fetch(port, Authorization=basic(password="new")).status == 200


def test_a_client_certificate_must_be_the_cas_and_have_an_allowed_name(ca, guard, tmp_path):
    _, port = guard({"tls_server_config": MUTUAL | {"client_allowed_sans": ["scraper", "::1"]}})

    for host, status in (("scraper", 200), ("::1", 200), ("intruder", 403)):
        assert fetch(port, tls=ca.client(ca.issue("client", host))).status == status
    for pair in (None, Authority(tmp_path, "other").issue("client", "scraper")):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            fetch(port, tls=ca.client(pair))


def test_a_connection_does_not_outlive_the_ca_that_let_it_in(ca, guard, write, tmp_path, stack):
    access, port = guard({"tls_server_config": MUTUAL})
    kept = http.client.HTTPSConnection("127.0.0.1", port, context=ca.client(ca.issue("client")))
    stack.callback(kept.close)
    kept.request("GET", "/metrics")
    assert b"ttft_exporter_build_info" in kept.getresponse().read()

    write({"tls_server_config": MUTUAL | {"client_ca_file": str(Authority(tmp_path, "b").file)}})
    access.load()
    kept.request("GET", "/metrics")

    with pytest.raises((ssl.SSLError, ConnectionError)):
        kept.getresponse()


def test_versions_and_ciphers_are_held_to(ca, guard):
    def client(ciphers="DEFAULT"):
        context = ca.client()
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(ciphers)
        return context

    _, newest = guard({"tls_server_config": TLS | {"min_version": "TLS13"}})
    suites = {"cipher_suites": ["TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"]}
    _, narrow = guard({"tls_server_config": TLS | suites})

    assert fetch(newest, tls=ca.client()).status == fetch(narrow, tls=client()).status == 200
    for port, context in ((newest, client()), (narrow, client("AES128"))):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            fetch(port, tls=context)


def test_headers_are_added_and_strangers_do_not_use_up_the_rate_limit(guard):
    headers = {"http2": False, "headers": {"X-Frame-Options": "deny"}}
    limit = {"interval": "1h", "burst": 2}
    _, port = guard({"http_server_config": headers, "rate_limit": limit, **USERS})

    assert [fetch(port).status for _ in range(3)] == [401] * 3
    assert [fetch(port, Authorization=basic()).status for _ in range(3)] == [200, 200, 429]
    assert fetch(port, "/-/healthy").status == 200
    assert fetch(port).headers["X-Frame-Options"] == "deny"


def test_a_file_cut_short_anywhere_leaves_access_closed(ca, guard, write):
    settings = {"tls_server_config": MUTUAL, **USERS}
    (access, port), tls = guard(settings), ca.client(ca.issue("client"))
    path = write(settings)
    whole = path.read_text().rstrip()

    for length in range(0, len(whole), 7):
        path.write_text(whole[:length])
        with pytest.raises(ConfigError):
            access.load()

    assert fetch(port, tls=tls).status == 401
    assert fetch(port, tls=tls, Authorization=basic()).status == 200


def test_a_bad_one_at_the_start_exits_2_or_with_fallback_serves_nothing(
    write, serve, start_sidecar
):
    web = write({"basic_auth_users": {"prometheus": "hunter2"}})
    flags = ("--engine", serve().url, "--web.config.file", web)
    refused, sidecar = ttft("serve", *flags), start_sidecar(*flags, "--config.fallback")
    port = int(sidecar.url.rpartition(":")[2])

    assert (refused.returncode, fetch(port).status, fetch(port, "/").status) == (2, 503, 503)
    assert "hunter2" not in refused.stderr + sidecar.log

    write(USERS)
    sidecar.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in sidecar.log)

    seen = Scrape(fetch(port, Authorization=basic()).text)
    assert seen("ttft_exporter_config_last_reload_successful") == 1


def tls_with(**more):
    return yaml.safe_dump({"tls_server_config": TLS | more})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("basic_auth_user: {}", "did you mean 'basic_auth_users'"),
        ("basic_auth_users: {a: hunter2}", "bcrypt hash"),
        ("basic_auth_users: {a:hunter2}", "with the space"),
        ("basic_auth_users:\n  a:hunter2", "expected 'key: value'"),
        (f"basic_auth_users: {{a: {HASH.replace('$04$', '$31$')}}}", "cost must be from 4 to 16"),
        ("tls_server_config: {cert_file: server.crt}", "needs cert_file and key_file"),
        (tls_with(key="hunter2"), "key: it is not supported"),
        (tls_with(curve_preferences=["X25519"]), "not supported"),
        (tls_with(cert_file="gone.crt"), "no such file"),
        (tls_with(key_file="absent.key"), "use key_file: no such file"),
        (tls_with(key_file="locked.key"), "key_file: it is encrypted"),
        (tls_with(key_file="other.key"), "not a certificate and its key"),
        (tls_with(client_ca_file="ca.crt"), "go together"),
        (tls_with(client_auth_type="RequireAndVerifyClientCert"), "go together"),
        (tls_with(client_auth_type="RequireAnyClientCert"), "the choices are"),
        (tls_with(**MUTUAL | {"client_ca_file": "server.key"}), "holds no certificate"),
        (tls_with(client_allowed_sans=["a"]), "needs client_auth_type"),
        (tls_with(min_version="TLS10"), "TLS12, TLS13"),
        (tls_with(min_version="TLS13", max_version="TLS12"), "above max_version"),
        ("http_server_config: {http2: true}", "only HTTP/1.1"),
        ("http_server_config: {headers: {Server: x}}", "unknown key"),
        ("http_server_config: {headers: {X-Frame-Options: allow}}", "not a value"),
        ("rate_limit: {interval: 1s}", "needs interval and burst"),
        ("rate_limit: {interval: 1s, burst: 0}", "1 or more"),
    ],
    ids=lambda value: value[:22],
)
def test_what_is_wrong_or_not_implemented_is_refused(ca, save, text, message):
    ca.issue("locked", password=b"x")
    ca.issue("other")

    with pytest.raises(ConfigError, match=r"web\.yml") as error:
        AccessControl(str(save(text, "web.yml"))).load()

    assert message in str(error.value)
    assert "hunter2" not in str(error.value)


WORDS = st.sampled_from(
    [
        *("tls_server_config", "basic_auth_users", "http_server_config", "rate_limit", "headers"),
        *("interval", "burst", "cipher_suites", "min_version", "Content-Security-Policy", *MUTUAL),
    ]
)
TREES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


def test_any_file_loads_or_is_refused_with_a_message(write):
    @hypothesis.settings(max_examples=40)
    @hypothesis.given(TREES)
    def load(settings):
        access = AccessControl(str(write(settings)))
        try:
            access.load()
        except ConfigError as error:
            message = str(error)
        else:
            message = access.files()[0]
        assert "web.yml" in message

    load()
