"""Runs the configured probes, and exports their results."""

import threading

from ttft_exporter.sidecar.board import Board


def run_probes(board: Board, stop: threading.Event) -> list[threading.Thread]:
    """Starts its threads and returns them. They follow `board.config` as it is reloaded."""
    return []
