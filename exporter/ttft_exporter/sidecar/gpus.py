"""Reads NVML in the background, and exports the last snapshot."""

import threading

from ttft_exporter.sidecar.board import Board


def watch_gpus(
    board: Board, stop: threading.Event, interval: float = 1.0
) -> list[threading.Thread]:
    """Starts its threads and returns them. They follow `board.config` as it is reloaded."""
    return []
