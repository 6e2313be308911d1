"""Which addresses a fetch may dial."""

import socket
from collections.abc import Callable, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import AddrInfoType

Dialer = Callable[[AddrInfoType], socket.socket]

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")

# What `is_global` lets through, in some Python versions or in all.
_NOT_PUBLIC = tuple(
    map(
        ip_network,
        (
            "168.63.129.16/32",  # Azure's host agent
            "192.0.0.0/24",  # protocol assignments, and Oracle Cloud's metadata
            "192.88.99.0/24",  # 6to4 relays
            "224.0.0.0/4",  # multicast
            "2001::/23",  # protocol assignments, with Teredo, which carries an IPv4 address
            "2002::/16",  # 6to4, which does too
            "3fff::/20",  # documentation
        ),
    )
)


class AddressRefused(OSError):
    """An OSError, so that the connector goes on to the host's other addresses."""


def new_socket(info: AddrInfoType) -> socket.socket:
    return socket.socket(*info[:3])


class AddressGuard:
    def __init__(self, allow_networks: Iterable[str], dial: Dialer = new_socket) -> None:
        self._allowed = tuple(map(ip_network, allow_networks))
        self._dial = dial

    def permits(self, text: str) -> bool:
        try:
            address = _unwrapped(ip_address(text))
        except ValueError:
            return False
        return any(address in network for network in self._allowed) or _is_public(address)

    def open_socket(self, info: AddrInfoType) -> socket.socket:
        """The connector's socket factory.

        It is given the very address that will be dialled, so a name that resolves differently the
        second time gains nothing.
        """
        if not self.permits(str(info[4][0])):
            raise AddressRefused
        return self._dial(info)


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)
