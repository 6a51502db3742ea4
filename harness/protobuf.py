"""Writes protobuf by hand, for messages that have no library here or that none would write."""


def field(number, content):
    """A length-delimited one."""
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def varint(number):
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])
