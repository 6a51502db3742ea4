"""A dashboard's variables in Grafana's own code, @grafana/scenes, which runs under Node.js."""

import atexit
import itertools
import json
import os
import subprocess
from functools import cache
from pathlib import Path

from harness.real.npm import GRAFANA_VERSION, npm_folder

PACKAGES = {
    **{f"@grafana/{name}": GRAFANA_VERSION for name in ("data", "schema")},
    "@grafana/scenes": "9.2.2",
    "react": "19",
    "rxjs": "7",
}
_IDS = itertools.count()


class Scene:
    def __init__(self, variables, start, end):
        self._id = next(_IDS)
        self._call("open", variables=variables, start=start * 1000, end=end * 1000)

    def settle(self, name, found, chosen):
        """Gives a variable the lines that its query found. Returns its `options` and `value`."""
        return self._call("settle", name=name, found=found, chosen=chosen)

    def interpolate(self, text):
        return self._call("interpolate", text=text)

    def url(self):
        """The keys of the browser's address, which links to other dashboards carry too."""
        return " ".join(self._call("urlKeys"))

    def link_from(self, url, row, no_values):
        """As from a click on a table's row. `no_values` is each column's text for an empty cell."""
        return self._call("linkFrom", url=url, row=row, noValues=no_values)

    def _call(self, operation, **arguments):
        node = _node()
        print(json.dumps([operation, self._id, arguments]), file=node.stdin, flush=True)
        return json.loads(node.stdout.readline())


@cache
def _node():
    modules = npm_folder("scenes", PACKAGES) / "node_modules"
    node = subprocess.Popen(
        ["node", Path(__file__).with_suffix(".cjs")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"NODE_PATH": str(modules), "NODE_ENV": "production"},
    )
    atexit.register(node.communicate)
    return node
