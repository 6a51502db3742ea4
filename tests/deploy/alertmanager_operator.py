"""The Alertmanager config that the Prometheus Operator would make of AlertmanagerConfigs.

The operator is not run. This follows what its 0.93 does in pkg/alertmanager/amcfg.go.
"""

import json
import re

# kube-prometheus-stack's default route, whose receiver sends nothing until it is given a way to.
STACK_ROUTE = {
    "receiver": "stack",
    "group_by": ["namespace"],
    "group_wait": "30s",
    "group_interval": "5m",
    "repeat_interval": "12h",
}
# The CRD does not check nested routes; the operator drops an object that has another key in one.
_ROUTE_KEYS = {
    *("receiver", "matchers", "routes", "continue"),
    *("groupBy", "groupWait", "groupInterval", "repeatInterval"),
}


def merged(objects, secrets, adds_namespace=True):
    """`secrets` has each value by name. `adds_namespace` is the default matcher strategy."""
    routes, inhibit_rules, receivers = [], [], [{"name": "stack"}]
    for item in objects:
        namespace, spec = item["metadata"]["namespace"], item["spec"]
        prefix = f"{namespace}/{item['metadata']['name']}/"
        own = [f'namespace="{namespace}"'] * adds_namespace
        route = _route(spec["route"], prefix)
        routes.append(route | {"matchers": route["matchers"] + own, "continue": True})
        inhibit_rules += [
            {
                "source_matchers": _matchers(rule["sourceMatch"]) + own,
                "target_matchers": _matchers(rule["targetMatch"]) + own,
                "equal": rule["equal"],
            }
            for rule in spec["inhibitRules"]
        ]
        receivers += [
            _receiver(receiver, secrets) | {"name": prefix + receiver["name"]}
            for receiver in spec["receivers"]
        ]
    root = STACK_ROUTE | {"routes": routes}
    return {"route": root, "inhibit_rules": inhibit_rules, "receivers": receivers}


def _route(route, prefix):
    assert route.keys() <= _ROUTE_KEYS
    return {_snake(key): value for key, value in route.items()} | {
        "receiver": prefix + route["receiver"],
        "matchers": _matchers(route["matchers"]),
        "routes": [_route(child, prefix) for child in route.get("routes", ())],
    }


def _matchers(matchers):
    return [f"{m['name']}{m['matchType']}{json.dumps(m['value'])}" for m in matchers]


def _receiver(receiver, secrets):
    return {
        _snake(kind): [
            {_snake(k): secrets[v["name"]] if isinstance(v, dict) else v for k, v in each.items()}
            for each in configs
        ]
        for kind, configs in receiver.items()
        if kind != "name"
    }


def _snake(name):
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
