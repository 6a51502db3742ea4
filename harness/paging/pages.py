"""What Alertmanager would send of one model's alerts, given the generated inhibition rules."""

import math
import re
from typing import NamedTuple

from harness.paging.evaluation import generated

GROUP_WAIT = 15


class Page(NamedTuple):
    """An unbroken firing. Each alert in it after the first would be sent too."""

    fired: float
    ended: float
    alerts: tuple

    @property
    def sent(self):
        return self.fired + GROUP_WAIT


def pages(firings, alert=None):
    """Of the product's paging alerts, or of this alert alone."""
    found, is_open = [], False
    for at in sorted({at for f in firings for at in (f.began, f.ended)} - {math.inf}):
        active = [f for f in firings if f.began <= at < f.ended]
        heard = [
            f.alert
            for f in active
            if (f.alert == alert if alert else f.labels.get("severity") == "critical")
            and not _is_inhibited(f, active)
        ]
        if heard and not is_open:
            found.append(Page(at, math.inf, ()))
        if heard:
            found[-1] = found[-1]._replace(alerts=(*dict.fromkeys([*found[-1].alerts, *heard]),))
        elif is_open:
            found[-1] = found[-1]._replace(ended=at)
        is_open = bool(heard)
    return found


def _is_inhibited(target, active):
    (routing,) = generated("alertmanager.yml")
    return any(
        _matches(target, rule["target_matchers"])
        and _matches(source, rule["source_matchers"])
        and all(source.labels.get(name) == target.labels.get(name) for name in rule["equal"])
        for rule in routing["inhibit_rules"]
        for source in active
        if source is not target
    )


def _matches(firing, matchers):
    def holds(matcher):
        name, operator, text = re.fullmatch(r'(\w+)\s*(=~|!~|!=|=)\s*"(.*)"', matcher).groups()
        pattern = text if "~" in operator else re.escape(text)
        return bool(re.fullmatch(pattern, firing.labels.get(name, ""))) != ("!" in operator)

    return all(map(holds, matchers))
