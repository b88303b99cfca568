"""The files of a source on a web server or on Hugging Face's Hub. fsspec only lists its folders."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, TypeVar

from ...common.errors import DsbError
from ...download.network import Network
from ...download.web_files import BadStatus, Changed, WebFile, WebFiles
from .local import FolderEntry
from .remote import Remote, reaching

T = TypeVar("T")
_NOT_ALLOWED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class Web(Remote):
    """Files at http:// or https://. Each is resolved once, and read only at that version."""

    _login_remedy = "Check that you may read it."

    def __init__(
        self, system: Any, base: str, roots: Sequence[FolderEntry], network: Network
    ) -> None:
        super().__init__(system, base, roots, network)
        self._connect()

    def _connect(self) -> None:
        self._web = WebFiles(self.network, self._headers(), self._count)
        self._files: dict[str, WebFile] = {}
        self._resolving: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_web": None, "_files": None, "_resolving": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def heed(self, stop: threading.Event) -> None:
        self._web.stop = stop

    def read(self, key: str, most: int) -> bytes | None:
        with self._reaching(key):
            return self._web.read_whole(self._url(key), most)

    def require_version(self, key: str, stamp: int) -> None:
        if self.stamp(key) != stamp:
            raise self.changed(key)
        if key in self._files and self._files[key].size:  # or no range has been read of it
            self._with_file(key, self._web.confirm)

    def _headers(self) -> dict[str, str]:
        return self._system.kwargs.get("headers", {})  # from fsspec's own configuration

    def _url(self, key: str) -> str:
        return self.path(key)

    def _read_range(self, key: str, start: int, stop: int) -> bytes:
        return self._with_file(key, lambda file: self._web.read_range(file, start, stop))

    def _ask(self, key: str) -> dict[str, Any]:
        with self._reaching(key):
            try:
                file = self._resolved(key)
            except BadStatus as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
                return {}
        return {"size": file.size, **file.validators}

    def _with_file(self, key: str, request: Callable[[WebFile], T]) -> T:
        """Make a request for a resolved file. If its signed address has expired, get another."""
        with self._reaching(key):
            file = self._resolved(key)
            try:
                return request(file)
            except BadStatus:
                return request(self._resolved(key, expired=file))

    def _resolved(self, key: str, expired: WebFile | None = None) -> WebFile:
        with self._resolving[key]:
            if self._files.get(key) is expired:
                file = self._web.resolve(self._url(key))
                if not self._is_as_listed(key, file, expired):
                    raise Changed
                self._files[key] = file
            return self._files[key]

    def _is_as_listed(self, key: str, file: WebFile, earlier: WebFile | None) -> bool:
        return not earlier or (earlier.size, earlier.validators) == (file.size, file.validators)

    @contextmanager
    def _reaching(self, key: str) -> Iterator[None]:
        with reaching(self.path(key)):
            try:
                yield
            except Changed:
                raise self.changed(key) from None
            except BadStatus as error:
                if error.status not in _NOT_ALLOWED:
                    raise
                raise DsbError(
                    f"Cannot read {self.path(key)} ({error}). {self._login_remedy} Then run this "
                    "again to go on."
                ) from None


class Hub(Web):
    """Files at hf://. The Hub's listing gives their versions, so only those read are resolved."""

    _login_remedy = "Accept the dataset's terms on its page, and log in with `hf auth login`."

    def look_up(self, keys: Iterable[str]) -> None:
        """Do nothing, as the first question lists a whole folder. Threads would each list it."""

    def _headers(self) -> dict[str, str]:
        from huggingface_hub.utils import build_hf_headers

        return build_hf_headers(token=self._system.token)

    def _url(self, key: str) -> str:
        return self._system.url(self.path(key))

    def _ask(self, key: str) -> dict[str, Any]:
        return Remote._ask(self, key)

    def _is_as_listed(self, key: str, file: WebFile, earlier: WebFile | None) -> bool:
        listed = self._system.info(self.path(key))
        if file.hub_etag:
            digests = listed.get("blob_id"), getattr(listed.get("lfs"), "sha256", None)
            return file.hub_etag in digests
        # A bucket or a mirror may give no digest with a file. Unexpanded, this would have none too.
        now = self._system.info(self.path(key), refresh=True, expand_info=True)
        return all(now.get(name) == listed.get(name) for name in ("size", "blob_id", "xet_hash"))
