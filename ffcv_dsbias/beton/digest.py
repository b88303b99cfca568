"""The SHA-256 of a large file."""

import hashlib
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from typing import Any

from tqdm import tqdm


class Digest:
    """A thread works it out behind the writer, while the file's pages are still cached."""

    def __init__(self, path: Path) -> None:
        self._path, self._digest, self._thread = path, hashlib.sha256(), ThreadPoolExecutor(1)
        self._done = self.final = 0

    def advance(self, final: int) -> None:
        """The first `final` bytes are flushed and will not change."""
        self.final = final
        self._thread.submit(self._read)  # if it fails, so will the one in `finish`

    def _read(self) -> None:
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._done)
            while chunk := file.read(min(max(self.final - self._done, 0), 1 << 20)):
                self._digest.update(chunk)
                self._done += len(chunk)

    def finish(self) -> str:
        self.final, name = self._path.stat().st_size, f"checksum of {self._path.name}"
        rest = self._thread.submit(self._read)
        with tqdm(total=self.final, desc=name, unit="B", unit_scale=True, delay=2) as bar:
            while not wait([rest], 0.2).done:
                bar.update(self._done - bar.n)
        rest.result()
        return self._digest.hexdigest()

    def close(self) -> None:
        self.final = 0
        self._thread.shutdown(cancel_futures=True)


def sha256_of(path: Path) -> str:
    with closing(Digest(path)) as digest:
        return digest.finish()


def checksums_of(path: Path) -> dict[str, Any]:
    """As a manifest lists them."""
    return {"bytes": path.stat().st_size, "sha256": sha256_of(path)}
