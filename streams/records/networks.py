"""Reads the ways in which people write a set of IP addresses."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network, summarize_address_range
from typing import Any

from .ids import address_of

Network = IPv4Network | IPv6Network

_ADDRESS = r"(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{0,4}(?::[\da-f.]{0,15}){2,7})"
_NETWORK = re.compile(
    rf"(?P<first>{_ADDRESS}) ?(?:- ?(?P<last>{_ADDRESS})|/ ?(?P<size>\d{{1,3}}|{_ADDRESS}))"
    r"|\d{1,3}(?:\.\d{1,3}){2}/\d\d?|\d{1,3}(?:\.\d{1,3}){1,2}(?:\.\*){1,2}",
    re.I | re.ASCII,
)
_MAPPED_BITS = 96  # of an IPv6 address, before the IPv4 address that it maps

# A quick test, which most ids fail.
may_be_network = _NETWORK.fullmatch


def networks_in(text: str) -> list[Network]:
    """The networks that a text such as 203.0.113.0/24 or 10.0.0.1-10.0.0.9 means. Most mean none.

    Raises:
        ValueError: If the text is evidently meant as a network, and is not one.
    """
    if not (found := may_be_network(text)):
        return []
    try:
        if found["last"]:
            ends: Any = address_of(found["first"]), address_of(found["last"])
            return list(summarize_address_range(*ends)) if any(ends) else []
        if found["first"] and ":" in text and not address_of(found["first"]):
            return []  # such as a time of day that is joined to a number
        network = ip_network(text.replace(" ", ""), strict=False)
    except (ValueError, TypeError):
        raise ValueError(f"{text!r} is no network, such as 203.0.113.0/24") from None
    if mapped := getattr(network.network_address, "ipv4_mapped", None):
        return [IPv4Network((mapped, network.prefixlen - _MAPPED_BITS))]
    return [network]
