"""The files of a source that fsspec reaches."""

import functools
import io
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from ...common.errors import DsbError
from ...common.host import in_threads
from ...download.network import Network
from ..containers import CONTAINERS
from ..names import UNKNOWN, kind_by_name
from .local import FILE, FOLDER, FolderEntry, Local
from .ranges import RangedFile, ReadRange

_CONNECTIONS = 64
# What the file systems call the things that change with a file, from the surest on.
_VALIDATORS = (
    "etag",
    "content-md5",
    "blob_id",
    "last-modified",
    "lastmodified",
    "mtime",
    "created",
)


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Turn a fault of the network into DsbError, so that it cannot pass for a damaged image."""
    try:
        yield
    except ImportError as error:
        raise DsbError(
            f"{url} needs a package that is not installed ({error}). "
            "Run `pip install '.[remote]'` in a checkout."
        ) from None
    except DsbError:
        raise
    except Exception as error:  # each backend has errors of its own
        raise DsbError(
            f"Cannot read {url} ({type(error).__name__}: {error}). Check the path, the network "
            "and your credentials, and run this again to go on."
        ) from None


class _Stream(io.RawIOBase):
    """An fsspec file of unknown length, whose faults are DsbErrors."""

    def __init__(self, file: Any, url: str, count: Callable[[int], None]) -> None:
        self._file = file
        self._count = count
        self._url = url

    def readable(self) -> bool:
        return True

    seekable = readable

    def readinto(self, buffer: Any) -> int:
        with reaching(self._url):
            data = self._file.read(len(buffer))
        self._count(len(data))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        with reaching(self._url):
            return self._file.seek(offset, whence)

    def close(self) -> None:
        self._file.close()
        super().close()


class Remote(Local):
    """Files that an fsspec file system reaches."""

    remote = True
    query = ""  # the signature that each request needs

    def __init__(
        self, system: Any, base: str, roots: Sequence[FolderEntry], network: Network
    ) -> None:
        super().__init__(base, roots, network=network)
        self._system = system
        self._range_options = _range_options(system)
        self._infos: dict[str, dict[str, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_infos": {}}  # a task may start much later, and asks for itself

    def path(self, key: str) -> str:
        return super().path(key) + self.query

    def is_folder(self, key: str) -> bool:
        with reaching(self.path(key)):
            return is_remote_folder(self._system, self.path(key))

    def open(self, key: str) -> BinaryIO:
        if self._info(key).get("size") is not None:
            return RangedFile(self._range_reader(key), self.size(key), reads_ahead=True)
        url = self.path(key)
        with reaching(url):
            return io.BufferedReader(_Stream(self._system.open(url, "rb"), url, self._count))

    def open_ranged(self, key: str) -> RangedFile:
        return RangedFile(self._range_reader(key), self.size(key))

    def _range_reader(self, key: str) -> ReadRange:
        return functools.partial(self._read_range, key)

    def _read_range(self, key: str, start: int, stop: int) -> bytes:
        url = self.path(key)
        with reaching(url):
            data = self._system.cat_file(url, start=start, end=stop, **self._range_options)
        self._count(len(data))
        if len(data) != stop - start:
            raise self.changed(key)
        return data

    def read(self, key: str, most: int) -> bytes | None:
        url = self.path(key)
        with reaching(url):
            if (self._system.size(url) or 0) > most:
                return None
            data = self._system.cat_file(url)
        self._count(len(data))
        return data if len(data) <= most else None

    def size(self, key: str) -> int:
        size = self._info(key).get("size")
        if size is None:
            raise DsbError(
                f"Cannot read {self.path(key)}, as it is gone or its server does not tell its "
                "size. Check the path, or download it, and run this again."
            )
        return size

    def version(self, key: str) -> str | None:
        info = self._info(key)
        validator = next((info[name] for name in _VALIDATORS if info.get(name)), None)
        return None if validator is None else f"{info.get('size')} {validator}"

    def stamp(self, key: str) -> int:
        if not _may_be_shard(key):
            return 0  # asking would cost a request for each image
        return zlib.crc32(str(self.version(key) or self._info(key).get("size")).encode())

    def require_version(self, key: str, stamp: int) -> None:
        self._system.invalidate_cache(self.path(key))
        self._infos.pop(key, None)
        super().require_version(key, stamp)

    def look_up(self, keys: Iterable[str]) -> None:
        for _ in in_threads(self._info, zip(filter(_may_be_shard, keys)), _CONNECTIONS):
            pass

    def _info(self, key: str) -> dict[str, Any]:
        """Return a file's size and validators, or nothing if it is gone. It is asked for once."""
        info = self._infos.get(key)
        if info is None:
            wanted = ("size", *_VALIDATORS)
            info = {k.lower(): v for k, v in self._ask(key).items() if k.lower() in wanted}
            self._infos[key] = info
        return info

    def _ask(self, key: str) -> dict[str, Any]:
        with reaching(self.path(key)):
            try:
                return self._system.info(self.path(key))
            except FileNotFoundError:
                return {}

    def entries(self, key: str) -> Iterator[tuple[str, str]]:
        with reaching(self.path(key)):
            listed = self._system.ls(self.path(key), detail=True)
        folder = self._system._strip_protocol(self.path(key)).rstrip("/")
        for entry in listed:
            parent, _, name = entry["name"].rstrip("/").rpartition("/")
            if parent == folder and "?" not in name:
                kind = FOLDER if entry["type"] == "directory" else FILE
                yield f"{key}/{name}" if key else name, kind


def _may_be_shard(key: str) -> bool:
    return kind_by_name(key) in (*CONTAINERS, UNKNOWN)


def _range_options(system: Any) -> dict[str, Any]:
    """Return what keeps `cat_file` to its range. fsspec's own opens a file that reads ahead."""
    from fsspec import AbstractFileSystem

    is_inherited = not system.async_impl and type(system).cat_file is AbstractFileSystem.cat_file
    return {"cache_type": "none"} if is_inherited else {}


def is_remote_folder(system: Any, url: str) -> bool:
    """Return whether a URL names a folder."""
    if url.startswith(("http://", "https://")):  # fsspec would download a shard to find out
        return "." not in url.rpartition("/")[2] or url.count("/") == 2
    return system.isdir(url)


def options_for(protocol: str, timeout: int) -> dict[str, Any]:
    """Return fsspec's options: HTTP follows the proxy settings, and S3 needs no credentials."""
    import fsspec

    if protocol in ("http", "https"):
        from aiohttp import ClientTimeout

        silence = ClientTimeout(sock_connect=timeout, sock_read=timeout)
        return {"client_kwargs": {"trust_env": True, "timeout": silence}}
    if protocol not in ("s3", "s3a"):
        return {}
    configured = fsspec.config.conf.get("s3", {})
    client = {
        "max_pool_connections": _CONNECTIONS,
        "connect_timeout": timeout,
        "read_timeout": timeout,
        **configured.get("config_kwargs", {}),
    }
    options: dict[str, Any] = {"config_kwargs": client}
    if not {"anon", "key", "profile"} & set(configured):
        import botocore.session

        options["anon"] = botocore.session.get_session().get_credentials() is None
    return options
