"""The baseline: what one would write first. It polls a URL each second and parses the scrape."""

import sys
import time

import requests
from prometheus_client.parser import text_string_to_metric_families

with requests.Session() as session:
    session.trust_env = False
    while True:
        began = time.monotonic()
        families = list(text_string_to_metric_families(session.get(sys.argv[1], timeout=5).text))
        time.sleep(max(1 - (time.monotonic() - began), 0))
