"""What a write works with, none of which changes its result."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..config.storage import Storage
from ..download.network import Network
from ..images.workers import Workers
from ..readers.contents import Contents
from .fetch.fetcher import Fetcher
from .fetch.journal import Journal
from .fetch.tasks import DividedFetcher
from .scan.scanner import Scan, ScanSpec
from .scan.tasks import DividedScan
from .tasks import Tasks


@dataclass(frozen=True)
class Means:
    """The workspace's key, the network, and this machine's workers or a cluster's tasks."""

    patient_key: Path
    network: Network
    workers: int
    tasks: Tasks | None = None

    def scan(self, spec: ScanSpec) -> Scan:
        """List a source."""
        return DividedScan(spec, self.tasks) if self.tasks else Scan(spec)

    @contextmanager
    def fetcher(self, contents: Contents, storage: Storage, journal: Journal) -> Iterator[Fetcher]:
        """Yield what fills a journal with a source's images."""
        with (
            closing(Workers(self.workers, storage, contents.limits.pixels)) as workers,
            closing(
                DividedFetcher(contents, self.network, workers, journal, self.tasks)
            ) as fetcher,
        ):
            yield fetcher
