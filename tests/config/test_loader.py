import gzip

import pytest

from ttft_exporter.config import Config
from ttft_exporter.config.loader import load_config
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.plumbing.address import collector_address, metrics_address

EXAMPLE = """\
version: 1
engines:
  - url: http://127.0.0.1:8000
budgets:
  - name: chat
    model: "*"
    max_prompt_tokens: 8000
    ttft: 2s
    target: 95%
    per_token: 50ms
    phases: {network: 50ms, queue: 500ms, prefill: 1.2s}
  - {name: documents, ttft: 15s}
"""


@pytest.fixture
def load(save):
    return lambda content: load_config(str(save(content, "ttft.yml")))


def test_every_key_is_read(load):
    phases = {"network": 0.05, "queue": 0.5, "prefill": 1.2}

    assert load(EXAMPLE).budgets == (
        Budget("chat", "*", 8000, 2, 0.95, 0.05, phases),
        Budget("documents", ttft=15),
    )


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "budgets:\nengines: []\n"])
def test_every_key_is_optional(load, text):
    assert load(text) == Config()


@pytest.mark.parametrize(
    "saved",
    [
        EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        EXAMPLE.encode("utf-16"),
        EXAMPLE.replace("  ", "\u00a0\u00a0").encode(),
        gzip.compress(EXAMPLE.encode()),
        f"---\n{EXAMPLE}---\n".encode(),
    ],
    ids=["BOM and CRLF", "UTF-16", "no-break spaces", "gzip", "document marks"],
)
def test_a_file_as_people_save_it_reads_the_same(load, saved):
    assert load(saved) == load(EXAMPLE)


@pytest.mark.parametrize("typed", ["2s", "2000ms", "2 s", "2", "2.0", "'2S'", "1s500ms 0.5 sec"])
def test_durations(load, typed):
    assert load(f"budgets:\n- ttft: {typed}").budgets[0].ttft == 2


@pytest.mark.parametrize("typed", ["95%", "0.95", "95 %", "'.95'", "95.0%"])
def test_targets(load, typed):
    assert load(f"budgets:\n- target: {typed}").budgets[0].target == 0.95


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budget: []", ":1: budget: unknown key; did you mean 'budgets'?"),
        (
            "budgets:\n- name: a\n  tftt: 2s",
            ":3: budgets[0].tftt: unknown key; did you mean 'ttft'?",
        ),
        (
            "budgets:\n- phases:\n    que: 1s",
            ":3: budgets[0].phases.que: unknown key; did you mean 'queue'?",
        ),
        ("budgets:\n- ttft: 2000", ":2: budgets[0].ttft: '2000' needs a unit: 2000ms or 2000s"),
        ("budgets:\n- per_token: 50", "'50' needs a unit"),
        ("budgets:\n- ttft: 1,5s", "the comma in '1,5s' is ambiguous"),
        ("budgets:\n- ttft: -2s", "'-2s' is not a duration"),
        ("budgets:\n- ttft: .nan", "is not a duration"),
        ("budgets:\n- ttft: 0s", "longer than 0"),
        ("budgets:\n- ttft:", ":2: budgets[0].ttft: it has no value"),
        ("budgets:\n- target: 95", "needs a percent sign: 95%, or write 0.95"),
        ("budgets:\n- target: 100%", "below 100%"),
        ("budgets:\n- max_prompt_tokens: 8k", "thousands or 1024s"),
        ("budgets:\n- model: *\n", ":2: a value that starts with * needs quotes"),
        ("budgets:\n- model: \u201c*\u201d", "typographic quotes"),
        (
            "budgets:\n- ttft: 1s\n  ttft: 2s",
            ":3: budgets[0].ttft: it is set twice, first on line 2",
        ),
        ("budgets:\n- name: a\n- name: a", ":3: budgets[1]: another budget is called 'a'"),
        ("budgets:\n  ttft: 2s", ":1: budgets: expected a list"),
        ("budgets:\n\t- ttft: 2s", ":2: a tab"),
        ("version: 2", ":1: version: this release reads version 1"),
        ("engines:\n- url: ftp://a", ":2: engines[0].url: the URL must start with http"),
        ("engines:\n- url: a:1\n- {url: 'a:1/v1', name: b}", "is listed twice"),
        ("records: {http: 4318, forward: 'localhost:4318'}", "to the sidecar itself"),
        ("engines:\n- {url: 'https://a', cert_file: c}", "cert_file and key_file go together"),
        ("engines:\n- {url: a, ca_file: c}", "need a url that starts with https://"),
        ("engines:\n- {url: 'u:p@a', bearer_token_file: t}", "keep one"),
        ("engines:\n- {url:a}", "engines[0].url: the colon after a key needs a space"),
        ("engines:\n- dns: maybe", "neither true nor false"),
        ("version: 1\n---\nversion: 1", ":3: a second YAML document"),
        ("[" * 500, "nested over 20 levels"),
        ("&a {<<: *a}", "over 20 merges"),
        ("#" * 300_000, "over the limit of 256 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_the_file_the_line_and_the_key(load, text, message):
    with pytest.raises(ConfigError, match=r"ttft\.yml") as error:
        load(text)

    assert message in str(error.value)


def test_no_error_repeats_a_password(load):
    for text in (
        "engines:\n- url: http://u:hunter2@a:port",
        "engines: [{url: 'u:hunter2@a' x",
        "engines: [{url:http://u:hunter2@a}]",
    ):
        with pytest.raises(ConfigError) as error:
            load(text)

        assert "hunter2" not in str(error.value)


def test_names_stay_as_typed_and_anchors_work(load):
    config = load("budgets:\n- &base {name: no, model: 1.10, ttft: 1s}\n- {<<: *base, name: b}")

    assert [(b.name, b.model, b.ttft) for b in config.budgets[:2]] == [
        ("no", "1.10", 1),
        ("b", "1.10", 1),
    ]


def test_the_first_match_wins_and_every_model_gets_a_budget(load):
    config = load(
        "budgets:\n- {name: short, model: 'meta/*', max_prompt_tokens: 100}\n"
        "- {name: meta, model: 'meta/*'}\n- {name: late, model: 'meta/*', max_prompt_tokens: 9}"
    )
    llama = config.budgets_for("meta/llama")

    assert [llama.for_prompt(n).name for n in (5, 100, 101, None)] == [
        "short",
        "short",
        "meta",
        "meta",
    ]
    assert config.budgets_for("qwen").unsized == Budget()
    assert "budget 'late' never applies: 'short' comes first" in " ".join(config.warnings())


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("host:8000", "http://host:8000/metrics"),
        (" http://host:8000/ ", "http://host:8000/metrics"),
        ("host:8000/metrics", "http://host:8000/metrics"),
        ("HTTP://Host:8000/v1/", "http://host:8000/metrics"),
        ("host:8000/v1/chat/completions", "http://host:8000/metrics"),
        ("https://u:secret@host/llama/v1?key=secret", "https://host:443/llama/metrics"),
        ("[::1]:8000", "http://[::1]:8000/metrics"),
        (":8000", "http://127.0.0.1:8000/metrics"),
        ("8000", "http://127.0.0.1:8000/metrics"),
    ],
)
def test_urls_as_people_type_them(typed, address):
    assert str(metrics_address(typed)) == address


@pytest.mark.parametrize(
    ("typed", "meaning"),
    [
        ("otel:4318", "http://otel:4318/v1/traces"),
        ("http://otel:4317", "otel:4317 over gRPC"),
        ("grpc://otel:9", "otel:9 over gRPC"),
    ],
)
def test_collector_urls(typed, meaning):
    assert str(collector_address(typed)) == meaning


@pytest.mark.parametrize("root", ["", "/llama"])
@pytest.mark.parametrize(
    "path", ["", "/v1", "/metrics/", "/prometheus/metrics", "/v1/metrics", "/perf_metrics"]
)
def test_each_of_an_engines_endpoints_has_the_same_root(root, path):
    address = metrics_address(f"host:8000{root}{path}")

    assert address.root == root
    assert "perf_metrics" not in address.path  # a read empties it


def test_an_engine_named_by_a_flag_keeps_its_credentials_from_the_file(load, tmp_path):
    config = load("engines: [{url: 'a:1', name: chat, bearer_token_file: token}]")

    same, other = config.with_engines(["a:1/prometheus/metrics", "a:2"]).engines

    assert (same.name, same.address.credentials.bearer_token_file) == ("chat", f"{tmp_path}/token")
    assert other.address.credentials.bearer_token_file is None
