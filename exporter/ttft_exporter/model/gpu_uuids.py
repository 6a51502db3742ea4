"""The UUIDs of GPUs and MIG instances, as NVML spells them."""

import re

# Before driver 470 an instance was called MIG-GPU-<its parent's>/<GPU instance>/<compute instance>.
_UUID = re.compile(
    r"\b(MIG-GPU|MIG|GPU)-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?:/\d{1,3}/\d{1,3})?)\b",
    re.IGNORECASE | re.ASCII,
)


def uuids_in(text: str) -> list[str]:
    return [f"{kind.upper()}-{rest.lower()}" for kind, rest in _UUID.findall(text)]
