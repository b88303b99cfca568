"""Connections for URLs that nobody has vetted."""

import http.client
import io
import ipaddress
import math
import socket
import threading
import time
from collections import OrderedDict
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from ..common.errors import Unusable

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    """Return whether an IP address is on the open internet."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):  # which can stand for an IPv4 one in four ways
        if ip in _NAT64 or int(ip) >> 32 == 0:
            ip = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF)
        elif ip.is_site_local:
            return False
        else:
            ip = ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast


def public_addresses(host: str, port: int) -> list[str]:
    """Return a host's addresses.

    Raises OSError if the name is unknown, and Unusable if any of its addresses is private.
    """
    entries = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in entries))
    if not all(map(is_public, addresses)):
        raise Unusable("private_address")
    return addresses


class _Hurried(io.RawIOBase):
    """A socket's file that fails once a deadline has passed."""

    def __init__(self, file: Any, deadline: float) -> None:
        self.deadline = deadline
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if time.monotonic() > self.deadline:
            raise TimeoutError
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _BoundedResponse(http.client.HTTPResponse):
    """A response with one deadline for all its headers.

    The socket's timeout starts again with each byte, so they could drip for ever.
    """

    def __init__(self, sock: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        self._file = _Hurried(self.fp.detach(), time.monotonic() + 1.5 * sock.gettimeout())
        self.fp = io.BufferedReader(self._file)

    def begin(self) -> None:
        super().begin()
        self._file.deadline = math.inf  # the client times the body


class _Bounded(HTTPConnection):
    """A connection that gives up on headers that take too long in all."""

    response_class = _BoundedResponse


class _PublicOnly(HTTPConnection):
    """A connection that refuses private addresses."""

    def _new_conn(self) -> socket.socket:
        """Connect to the very address that was checked: a second look-up could give another."""
        failure: OSError = OSError("no address")
        for address in public_addresses(self.host, self.port):
            try:
                return urllib3.util.connection.create_connection(
                    (address, self.port), self.timeout, socket_options=self.socket_options
                )
            except OSError as error:
                failure = error
        raise failure


class IdleConnections:
    """The connections that wait for reuse in any pool. Beyond `most`, the oldest are closed."""

    def __init__(self, most: int) -> None:
        self.lock = threading.RLock()
        self._most = most
        self._connections: OrderedDict[HTTPConnection, None] = OrderedDict()

    def add(self, connection: HTTPConnection) -> None:
        """Count a connection as idle. A pool opens it again if it has been closed meanwhile."""
        with self.lock:
            self._connections[connection] = None
            self._trim(self._most)

    def remove(self, connection: HTTPConnection) -> None:
        """Count a connection as in use."""
        with self.lock:
            self._connections.pop(connection, None)

    def close(self) -> None:
        """Close them all."""
        with self.lock:
            self._trim(0)

    def _trim(self, most: int) -> None:
        while len(self._connections) > most:
            oldest, _ = self._connections.popitem(last=False)
            oldest.close()


class _Budgeted(urllib3.HTTPConnectionPool):
    """A pool that shares one limit on idle connections with the others.

    urllib3 limits only each pool, and one that it drops stays open until it is collected.
    """

    idle: IdleConnections

    def _get_conn(self, timeout: float | None = None) -> Any:
        with self.idle.lock:  # so that it is not closed while it is handed out
            connection: Any = super()._get_conn(timeout)
            self.idle.remove(connection)
        return connection

    def _put_conn(self, conn: Any) -> None:
        if conn and not conn.is_closed:
            self.idle.add(conn)
        super()._put_conn(conn)


def pool_manager(
    proxy: str | None, public_only: bool, hosts: int, per_host: int, idle: IdleConnections
) -> Any:
    """Return a urllib3 manager whose connections have the guards above.

    Through a proxy, which is often private itself, the caller must check each URL's host.
    """
    manager: Any
    if proxy:
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
        address = str(url._replace(auth=None))
        manager = urllib3.ProxyManager(address, hosts, proxy_headers=login, maxsize=hosts)
    else:
        manager = urllib3.PoolManager(hosts, maxsize=per_host)
    guards = (_Bounded, _PublicOnly) if public_only and not proxy else (_Bounded,)
    manager.pool_classes_by_scheme = {
        "http": _pool_class(urllib3.HTTPConnectionPool, guards, idle),
        "https": _pool_class(urllib3.HTTPSConnectionPool, (*guards, HTTPSConnection), idle),
    }
    return manager


def _pool_class(pool: type, connection_bases: tuple[type, ...], idle: IdleConnections) -> type:
    """Return a subclass of `pool` whose connections inherit from `connection_bases`."""
    connection = type("Guarded", connection_bases, {})
    return type(pool.__name__, (_Budgeted, pool), {"ConnectionCls": connection, "idle": idle})
