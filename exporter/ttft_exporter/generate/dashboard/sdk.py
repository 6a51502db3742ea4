"""The parts of Grafana's SDK that the dashboards use."""

import json
import warnings
from typing import Any

with warnings.catch_warnings():
    # The classic schema is deprecated in the SDK, but it is the one that Grafana 11 reads.
    warnings.simplefilter("ignore", DeprecationWarning)
    from grafana_foundation_sdk.builders import (
        bargauge,
        dashboard,
        heatmap,
        prometheus,
        stat,
        table,
        timeseries,
    )
    from grafana_foundation_sdk.builders import common as options
    from grafana_foundation_sdk.cog.encoder import JSONEncoder
    from grafana_foundation_sdk.models import common
    from grafana_foundation_sdk.models import dashboard as model
    from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
    from grafana_foundation_sdk.models.prometheus import PromQueryFormat

__all__ = [
    "SOURCE",
    "HeatmapColorMode",
    "PromQueryFormat",
    "as_json",
    "bargauge",
    "common",
    "dashboard",
    "heatmap",
    "model",
    "options",
    "prometheus",
    "stat",
    "table",
    "timeseries",
]

SOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")


def as_json(builder: Any) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(JSONEncoder().encode(builder.build()))
    return document
