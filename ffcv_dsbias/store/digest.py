"""The SHA-256 of a large file."""

import hashlib
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

from ..common.progress import tqdm
from .manifest import FileChecksums

_CHUNK_BYTES = 1 << 20


class Digest:
    """The SHA-256 of a file that is still being written.

    A thread works it out behind the writer, while the file's pages are still cached.
    """

    def __init__(self, path: Path) -> None:
        self.final = 0  # how many bytes will not change any more
        self._hashed = 0
        self._path = path
        self._digest = hashlib.sha256()
        self._thread = ThreadPoolExecutor(1)

    def advance(self, final: int) -> None:
        """Start to hash the first `final` bytes, which must be flushed and must not change."""
        self.final = final
        self._thread.submit(self._read)  # if it fails, so will the one in `finish`

    def _read(self) -> None:
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._hashed)
            while chunk := file.read(min(max(self.final - self._hashed, 0), _CHUNK_BYTES)):
                self._digest.update(chunk)
                self._hashed += len(chunk)

    def finish(self) -> str:
        """Hash the rest of the file, and return the digest in hex."""
        self.final = self._path.stat().st_size
        rest = self._thread.submit(self._read)
        title = f"checksum of {self._path.name}"
        with tqdm(total=self.final, desc=title, unit="B", unit_scale=True, delay=2) as bar:
            while not wait([rest], timeout=0.2).done:
                bar.update(self._hashed - bar.n)
        rest.result()
        return self._digest.hexdigest()

    def close(self) -> None:
        """Stop the thread."""
        self.final = 0  # which ends a read that is under way
        self._thread.shutdown(cancel_futures=True)


def sha256_of(path: Path) -> str:
    """Return a file's SHA-256 in hex, with a progress bar if it takes long."""
    with closing(Digest(path)) as digest:
        return digest.finish()


def checksums_of(path: Path) -> FileChecksums:
    """Return a file's size and SHA-256, as a manifest lists them."""
    return {"bytes": path.stat().st_size, "sha256": sha256_of(path)}
