"""Walks a ranking in parallel, and yields its usable images in rank order."""

import hashlib
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from itertools import islice

from ..beton.writer import StoredImage
from ..sources.folder import Folder
from .clean import Original, Unusable
from .encode import Encoder
from .ranking import Ranking


@dataclass(frozen=True)
class Sample:
    key: str
    sha256: bytes
    original_bytes: int
    original: Original
    stored: StoredImage
    crc: int


class Draw:
    """Validation is drawn from the high end of the ranking, training from the low end."""

    def __init__(
        self, images: Folder, ranking: Ranking, encoder: Encoder, pool: Executor, window: int
    ) -> None:
        self.skips: Counter[str] = Counter()
        self._images, self._ranking, self._encoder = images, ranking, encoder
        self._pool, self._window = pool, window
        self._unread = range(len(ranking))
        self._seen: set[bytes] = set()

    def take(self, split: str, wanted: int) -> Iterator[Sample]:
        """Up to `wanted` images. None is read beyond those needed, so skips count exactly."""
        from_high_end = split == "val"
        positions = iter(self._unread[::-1] if from_high_end else self._unread)
        pending: deque[Future[Sample]] = deque()
        while wanted:
            for position in islice(positions, min(self._window, wanted) - len(pending)):
                pending.append(self._pool.submit(self._prepare, self._ranking[position]))
            if not pending:
                return
            self._unread = self._unread[:-1] if from_high_end else self._unread[1:]
            try:
                sample = pending.popleft().result()
            except Unusable as reason:
                self.skips[str(reason)] += 1
                continue
            if sample.sha256 in self._seen:
                self.skips["duplicate"] += 1
                continue
            self._seen.add(sample.sha256)
            wanted -= 1
            yield sample

    def _prepare(self, key: str) -> Sample:
        try:
            data = self._images.read(key)
        except OSError:
            raise Unusable("unreadable") from None
        stored, original = self._encoder.prepare(data)
        digest = hashlib.sha256(data).digest()
        return Sample(key, digest, len(data), original, stored, zlib.crc32(stored.data))
