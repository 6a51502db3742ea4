"""Serves an engine's metrics over HTTP as vLLM's server does."""

import socket
from urllib.parse import parse_qs, urlsplit

from harness.real.servers import send


def metrics_endpoint(scrape, honours_filter=False, keeps_alive=True):
    """An answer for `Scripted`. `scrape` gives each poll's text, or None to hang up."""

    def answer(handler):
        url = urlsplit(handler.path)
        if keeps_alive:
            handler.protocol_version, handler.close_connection = "HTTP/1.1", False
            handler.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if url.path.rstrip("/") != "/metrics":
            return send(handler, "", 404)
        if (text := scrape()) is None:
            return handler.connection.close()
        if honours_filter and (names := parse_qs(url.query).get("name[]")):
            lines = text.splitlines(True)
            text = "".join(x for x in lines if x.partition("{")[0].partition(" ")[0] in names)
        return send(handler, text)

    return answer
