"""Every exported metric. The exporter, the generators and the reference take names from here."""

# ruff: noqa: F403
from ttft_exporter.catalogue.capacity import *
from ttft_exporter.catalogue.gpus import *
from ttft_exporter.catalogue.metric import *
from ttft_exporter.catalogue.probes import *
from ttft_exporter.catalogue.requests import *
from ttft_exporter.catalogue.sidecar import *
from ttft_exporter.catalogue.starts import *
from ttft_exporter.catalogue.verdicts import *
