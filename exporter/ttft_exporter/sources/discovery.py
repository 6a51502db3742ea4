"""Finds the pods behind a DNS name, such as a headless Service's."""

import socket
from collections.abc import Iterable
from dataclasses import replace

from ttft_exporter.config import Engine
from ttft_exporter.model.errors import UnreadableError

MAX_PODS = 500


class NoSuchNameError(UnreadableError):
    """The resolver works, and knows no address: so it is with a Service that has no pods."""


def look_up(host: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        no_address = (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", socket.EAI_NONAME))
        if isinstance(error, socket.gaierror) and error.errno in no_address:
            raise NoSuchNameError("the name has no address") from None
        raise UnreadableError((getattr(error, "strerror", None) or str(error)).lower()) from None
    hosts = sorted({str(address[0]) for *_, address in found})
    # A dual-stack pod has one address of each kind, and must not count twice.
    hosts = [host for host in hosts if ":" not in host] or hosts
    if len(hosts) > MAX_PODS:
        raise UnreadableError(f"the name has over {MAX_PODS} addresses")
    return hosts


def pods_of(engine: Engine, hosts: Iterable[str]) -> list[Engine]:
    """An engine for each address. One log or one file of records cannot be every pod's."""
    service, pods = engine.address, []
    prefix = "" if engine.name in (service.name, service.name + service.root) else f"{engine.name}/"
    for host in hosts:
        address = replace(service, host=host, server_name=service.host)
        name = prefix + address.name + address.root
        pods.append(
            replace(engine, address=address, name=name, dns=False, log=None, records_path=None)
        )
    return pods
