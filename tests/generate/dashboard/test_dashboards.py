"""The dashboards' JSON. test_queries.py runs what is in it."""

import itertools
import json
import math
import re
import shutil
import subprocess

import pytest

from harness.real.npm import GRAFANA_VERSION, npm_folder
from harness.real.rule_history import rule_groups
from harness.real.scenes import Scene
from harness.simulators.grafana import panel_named, panels, units
from ttft_exporter import catalogue as c
from ttft_exporter.config.loader import load_config
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.generate import generated_files
from ttft_exporter.generate.dashboard import dashboards
from ttft_exporter.generate.rules import words
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.model.phases import COLOURS, Phase

DASHBOARDS = dashboards(Monitoring())
# `make preview` checks the units in use against Grafana's own table, which needs a browser.
UNITS = {
    "celsius",
    "dateTimeAsIso",
    "locale",
    "none",
    "percentunit",
    "reqps",
    "s",
    "short",
    "string",
}
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def queries(dashboard):
    yield from (target["expr"] for panel in panels(dashboard) for target in panel["targets"])
    yield from (annotation["expr"] for annotation in dashboard["annotations"]["list"])
    yield from (variable["query"] for variable in dashboard["templating"]["list"][1:])


def variables(dashboard):
    return [variable["name"] for variable in dashboard["templating"]["list"]]


def test_the_uids_are_fixed():
    assert list(DASHBOARDS) == ["ttft-budget", "ttft-fleet", "ttft-replica", "ttft-cold-starts"]


@each_dashboard
def test_it_is_fit_for_provisioning_and_import(dashboard):
    sources = re.findall(r'"datasource": (\{.*?"\})', json.dumps(dashboard, sort_keys=True))

    assert (dashboard["schemaVersion"], dashboard["editable"], dashboard.get("id")) == (
        42,
        False,
        None,
    )
    assert variables(dashboard)[:4] == ["datasource", "cluster", "namespace", "model"]
    assert set(sources) == {'{"type": "prometheus", "uid": "${datasource}"}'}


def test_each_file_fits_a_config_map_that_kubectl_applies():
    """kubectl keeps a copy of the object, as JSON, in an annotation of at most 256 KiB."""
    files = generated_files(Monitoring())

    assert max(len(json.dumps(files[f"dashboards/{uid}.json"])) for uid in DASHBOARDS) < 250 * 1024


@each_dashboard
def test_panels_fill_the_grid_and_do_not_overlap(dashboard):
    placed = [
        *panels(dashboard),
        *(panel for panel in dashboard["panels"] if panel["type"] == "row"),
    ]
    cells = [
        cell
        for at in (panel["gridPos"] for panel in placed)
        for cell in itertools.product(
            range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"])
        )
    ]

    assert sorted(cells) == list(itertools.product(range(24), range(len(cells) // 24)))
    assert len({panel["id"] for panel in placed}) == len(placed)


@each_dashboard
def test_each_panel_has_a_unit_says_what_is_bad_and_explains_an_absence(dashboard):
    assert {unit for unit in units(dashboard) if not unit.startswith("suffix:")} <= UNITS
    for panel in panels(dashboard):
        assert "Bad: " in panel["description"], panel["title"]
        assert re.fullmatch("[A-Z][^`]+", panel["fieldConfig"]["defaults"]["noValue"])


@each_dashboard
def test_a_graphs_text_for_no_data_is_not_in_the_tooltip_of_a_gap(dashboard):
    in_a_gap = {
        "matcher": {"id": "byType", "options": "number"},
        "properties": [{"id": "noValue", "value": "-"}],
    }
    for panel in (panel for panel in panels(dashboard) if panel["type"] == "timeseries"):
        assert in_a_gap in panel["fieldConfig"]["overrides"], panel["title"]


def test_every_cause_has_words():
    assert words.CAUSES.keys() == set(Cause)


@each_dashboard
def test_a_quantile_or_a_count_of_breaches_is_marked_as_an_estimate(dashboard):
    for panel in panels(dashboard):
        for target in panel["targets"]:
            if re.search("histogram_quantile|ttft_budget_breaches", target["expr"]):
                words = f"{panel['title']} {panel['description']} {target['legendFormat']}"
                assert "estimate" in words, panel["title"]


def test_the_first_screen_says_what_why_where_and_what_to_do():
    placed = ((p["title"], p["gridPos"]) for p in panels(DASHBOARDS["ttft-budget"]))
    titles = {title.removesuffix(" (estimate)") for title, at in placed if at["y"] + at["h"] <= 8}

    assert titles >= {"Verdict", "Guilty phase", "Cause", "What to do", "Replica to blame"}
    assert titles >= {"Clients that gave up", "Capacity", "Error budget"}


@each_dashboard
def test_a_phase_has_one_colour_and_one_place(dashboard):
    for panel in panels(dashboard):
        for override in panel["fieldConfig"]["overrides"]:
            if (phase := override["matcher"]["options"]) in COLOURS:
                colours = [x["value"] for x in override["properties"] if x["id"] == "color"]
                assert {colour["fixedColor"] for colour in colours} <= {COLOURS[phase]}
        legends = [target["legendFormat"] for target in panel["targets"]]
        sorted_by = [t["options"].get("indexByName", {}) for t in panel.get("transformations", [])]
        for names in (legends, *(sorted(places, key=places.get) for places in sorted_by)):
            assert [x for x in names if x in COLOURS] == [x for x in Phase if x in names]


@each_dashboard
def test_queries_name_only_series_and_variables_that_exist(dashboard):
    recorded = {rule.get("record") for g in rule_groups(Monitoring()) for rule in g["rules"]}
    exported = {metric.name for section in c.SECTIONS.values() for metric in section}
    for query in queries(dashboard):
        raw = re.findall(r"(?<![:\w])(ttft_\w+)", query)
        assert {x for x in raw if {x, x.rpartition("_")[0]}.isdisjoint(exported)} == set()
        assert set(re.findall(r"\w+:ttft_\w+:\w+", query)) <= recorded
        assert set(re.findall(r"\$\{(\w+)", query)) <= set(variables(dashboard))


@each_dashboard
def test_queries_are_short_and_fit_managed_stores(dashboard):
    scene = Scene(dashboard["templating"]["list"], 0, 3600)
    chosen = {"cluster": "prod-europe-west4", "namespace": "llm-inference", "role": "prefill"}
    chosen |= dict.fromkeys(("model", "shown"), "meta-llama/Llama-3.3-70B-Instruct")
    for name in variables(dashboard)[1:]:
        scene.settle(
            name, [f'{{label="{chosen.get(name, "10.0.0.1:10076")}"}} 1 0'], chosen.get(name)
        )

    for query in queries(dashboard):
        assert max(len(query), len(scene.interpolate(query))) <= 2000, query
        # Google's refuses a pattern of names, and others a query that reaches back for years.
        assert not re.search(r"__name__|(?<![\w$])\{\w+[=!]|offset \d|@", query), query
        assert "label_values" not in query, "Grafana 12.1 rewrites its matchers"


def test_the_landing_dashboard_opens_without_reading_each_replicas_samples():
    for panel in DASHBOARDS["ttft-budget"]["panels"]:
        for target in panel.get("targets", ()):
            raw = set(re.findall(r"(?<![:\w])ttft_\w+", target["expr"]))
            assert raw <= {c.BUILD_INFO.name}, panel["title"]


@each_dashboard
def test_it_opens_on_the_default_data_source_which_is_not_the_first(dashboard):
    settled = Scene(dashboard["templating"]["list"], 0, 3600).settle("datasource", [], None)

    assert (settled["options"][0], settled["value"]) == ("archive", "default")


def test_a_pasted_link_does_not_pin_the_model_that_is_shown():
    scene = Scene(DASHBOARDS["ttft-budget"]["templating"]["list"], 0, 3600)

    assert scene.settle("shown", ['{model_name="worst"} 1 0'], None)["value"] == "worst"
    assert "shown" not in scene.url()
    assert "var-model" in scene.url()


def test_a_row_with_no_cluster_links_to_no_cluster():
    dashboard = DASHBOARDS["ttft-fleet"]
    table = panel_named(dashboard, "Every budget")
    looks = {
        override["matcher"]["options"]: {x["id"]: x["value"] for x in override["properties"]}
        for override in table["fieldConfig"]["overrides"]
    }
    row, no_values = (
        {"cluster": "", "model_name": "a/b&c"},
        {"cluster": looks["Cluster"]["noValue"]},
    )

    scene = Scene(dashboard["templating"]["list"], 0, 3600)
    link = scene.link_from(looks["Model"]["links"][0]["url"], row, no_values)

    assert "&var-cluster=&var-namespace=&var-model=a%2Fb%26c&" in link


def test_only_what_is_about_gpus_reads_their_series():
    """A GPU's series may lack a pod, as on MIG, or be missing altogether."""
    rules = [rule for group in rule_groups(Monitoring()) for rule in group["rules"]]
    named = [(rule.get("alert") or rule["record"], rule["expr"]) for rule in rules]
    named += [
        (p["title"], t["expr"]) for p in panels(DASHBOARDS["ttft-budget"]) for t in p["targets"]
    ]

    readers = {name for name, query in named if re.search("ttft_gpu_|DCGM_", query)}

    assert {name for name in readers if "gpu" not in name.lower()} == {"TTFTSourceDown"}


@each_dashboard
def test_links_keep_the_time_range_and_set_only_variables_of_their_target(dashboard):
    assert {link["url"] for link in dashboard["links"]} == {
        f"/d/{uid}" for uid in DASHBOARDS if uid != dashboard["uid"]
    }
    assert all(link["keepTime"] and link["includeVars"] for link in dashboard["links"])
    for uid, settings in re.findall(r'"/d/([\w-]+)\?([^"]*)"', json.dumps(dashboard)):
        assert settings.startswith("${__url_time_range}&${datasource:queryparam}&")
        assert set(re.findall(r"var-(\w+)=", settings)) == set(variables(DASHBOARDS[uid])[1:]) - {
            "shown",
            "compare_by",
        }


def test_alerts_link_to_dashboards_and_variables_that_exist():
    groups = rule_groups(Monitoring(grafana_url="https://grafana.example"))
    links = [
        text
        for rule in (rule for group in groups for rule in group["rules"])
        for text in rule.get("annotations", {}).values()
        if "grafana.example" in text
    ]

    assert links
    for link in links:
        assert "model" in variables(DASHBOARDS[re.search(r"/d/([\w-]+)", link)[1]])


def test_no_grouping_label_can_take_a_variables_name(save):
    own = {
        name
        for dashboard in dashboards(Monitoring(group_by=())).values()
        for name in variables(dashboard)
    }

    for name in own - {"compare_by"}:
        with pytest.raises(ConfigError, match="themselves"):
            load_config(save(f"monitoring: {{group_by: [{name}]}}"))
    names = variables(dashboards(Monitoring(group_by=("compare_by",)))["ttft-budget"])
    assert len(set(names)) == len(names)


def test_grouping_labels_the_selector_and_the_period_are_honoured():
    by_uid = dashboards(Monitoring(group_by=("region",), selector='job="llm"', period_days=7))

    for dashboard in by_uid.values():
        assert variables(dashboard)[:3] == ["datasource", "region", "model"]
        for query in queries(dashboard):
            assert not re.search(r"\b(cluster|namespace)\b", query)
            for matchers in re.findall(r"(?<![:\w])ttft_\w+\{(.*?)\}`", query):
                assert matchers.startswith('job="llm", ')
    assert "covers 7 days" in json.dumps(by_uid["ttft-budget"])


# Each kind of panel's own types, from where @grafana/schema keeps them.
PANEL_TYPES = {
    "bargauge": "BarGauge",
    "heatmap": "Heatmap",
    "stat": "Stat",
    "table": "Table",
    "timeseries": "TimeSeries",
}
PRELUDE = """\
import type { Dashboard, FieldConfig, Panel, TableFieldOptions } from '@grafana/schema';
type Json<T> = T extends string ? `${T}` : T extends (infer Item)[] ? Json<Item>[]
  : T extends object ? { [Key in keyof T]?: Json<T[Key]> } : T;
"""
# The Prometheus data source adds these to an annotation, and has no types in the schema.
PROMETHEUS_KEYS = {"expr", "step", "textFormat", "titleFormat", "useValueForTime"}


def typescript(documents):
    yield PRELUDE
    for kind, name in PANEL_TYPES.items():
        path = f"@grafana/schema/dist/esm/raw/composable/{kind}/panelcfg/x/{name}PanelCfg_types.gen"
        yield f"import type * as {kind} from '{path}';"
    for number, (type_name, value) in enumerate(x for d in documents for x in typed_parts(d)):
        yield f"const part{number}: Json<{type_name}> = {json.dumps(value)};"


def typed_parts(dashboard):
    annotations = [
        {key: value for key, value in annotation.items() if key not in PROMETHEUS_KEYS}
        for annotation in dashboard["annotations"]["list"]
    ]
    rows = [panel | {"panels": []} for panel in dashboard["panels"] if panel["type"] == "row"]
    yield "Dashboard", dashboard | {"annotations": {"list": annotations}, "panels": rows}
    for panel in panels(dashboard):
        kind, config = panel["type"], panel["fieldConfig"]
        custom = "TableFieldOptions" if kind == "table" else f"{kind}.FieldConfig"
        yield "Panel", panel
        yield f"{kind}.Options", panel["options"]
        if "custom" in config["defaults"]:
            yield custom, config["defaults"]["custom"]
        for each in (each for override in config["overrides"] for each in override["properties"]):
            *path, key = each["id"].split(".")
            # Grafana 11 hides a column by `hidden`, which the later types have dropped.
            if len(path) < 2 and key != "hidden":
                yield custom if path else "FieldConfig", {key: each["value"]}


def test_the_json_is_of_grafanas_own_types(tmp_path):
    folder = npm_folder("schema", {"@grafana/schema": GRAFANA_VERSION, "typescript": "5.9"})
    (tmp_path / "node_modules").symlink_to(folder / "node_modules")
    misspelt = "const misspelt: Json<stat.Options> = {colourMode: 'value'};"
    (tmp_path / "check.ts").write_text("\n".join([*typescript(DASHBOARDS.values()), misspelt]))
    flags = "--noEmit --strict --skipLibCheck --module esnext --moduleResolution bundler"
    command = [shutil.which("node"), "node_modules/typescript/bin/tsc", *flags.split(), "check.ts"]

    result = subprocess.run(
        [*command, "--target", "es2022", "--lib", "es2022"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    # The one planted error shows that the check can fail.
    errors = [line for line in result.stdout.splitlines() if "error TS" in line]
    assert ["colourMode" in error for error in errors] == [True], result.stdout + result.stderr


# Machado, Oliveira and Fernandes's matrices (2009), on linear RGB.
SIGHTS = {
    "usual": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "protanopia": ((0.152, 1.053, -0.205), (0.115, 0.786, 0.099), (-0.004, -0.048, 1.052)),
    "deuteranopia": ((0.367, 0.861, -0.228), (0.280, 0.673, 0.047), (-0.012, 0.043, 0.969)),
    "tritanopia": ((1.256, -0.077, -0.179), (-0.078, 0.931, 0.148), (0.005, 0.691, 0.304)),
}
TO_XYZ = ((0.4339, 0.3762, 0.1899), (0.2126, 0.7152, 0.0722), (0.0177, 0.1095, 0.8728))


def xyz(colour, sight="usual"):
    values = (byte / 255 for byte in bytes.fromhex(colour[1:]))
    light = [v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in values]
    for matrix in (SIGHTS[sight], TO_XYZ):
        light = [
            min(max(sum(map(math.prod, zip(row, light, strict=True))), 0), 1) for row in matrix
        ]
    return light


def lab(colour, sight):
    x, y, z = (v ** (1 / 3) if v > 0.008856 else 7.787 * v + 16 / 116 for v in xyz(colour, sight))
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


@pytest.mark.parametrize("sight", SIGHTS)
def test_any_two_phases_colours_are_far_apart(sight):
    seen = [lab(colour, sight) for colour in COLOURS.values()]

    assert min(math.dist(*pair) for pair in itertools.combinations(seen, 2)) > 20


@pytest.mark.parametrize("background", ["#FFFFFF", "#181B1F"])
def test_each_phases_colour_shows_in_both_themes(background):
    for colour in COLOURS.values():
        darker, lighter = sorted(xyz(each)[1] + 0.05 for each in (colour, background))
        assert lighter / darker > 2, colour
