"""Lists the images in folders, and finds the level of sub-folders that names their classes."""

from collections.abc import Sequence
from pathlib import Path

from ..common.errors import DsbError
from ..readers import names
from ..readers.containers import ARRAYS, CONTAINERS, TABLE
from ..readers.places.local import Local
from ..readers.walk import Walk
from ..store.labels import match_names

NO_FOLDER = "(other files)"


class ImageFolders:
    """The images among some paths, each of which is a folder or a file.

    Attributes:
        files: The images, in a fixed order.
        unopened: The archives and other containers that were met, which are not read.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self._folders: dict[Path, list[str]] = {}  # above each image, from the given one down
        self.unopened: list[Path] = []
        for path in paths:
            if path.is_dir():
                self._add_folder(path)
            else:
                self._folders.setdefault(path, [])
        self.files = list(self._folders)
        if not self.files:
            raise DsbError(
                f"{paths[0]} holds no image files. For archives, tables and lists of URLs, write a "
                "source with dsb-write, and give it as --sources."
            )

    def _add_folder(self, folder: Path) -> None:
        own_name = folder.resolve().name if folder.name in ("", "..") else folder.name
        for key in Walk(Local(folder.absolute().as_posix(), [("", True)], ())).files():
            file = folder / key
            kind = _kind_of(file)
            if kind == names.IMAGE:
                self._folders.setdefault(file, [own_name, *key.split("/")[:-1]])
            elif (kind in CONTAINERS and kind not in (ARRAYS, TABLE)) or names.is_unopened(key):
                self.unopened.append(file)

    def true_names(self, files: Sequence[Path], classes: Sequence[str]) -> list[str]:
        """Return each file's folder, at the depth where most of `classes` have a folder.

        If none has, it is the folder that was given.
        """
        folders = [self._folders[file] for file in files]

        def at(depth: int) -> list[str]:
            return [above[depth] if depth < len(above) else NO_FOLDER for above in folders]

        def classes_found(depth: int) -> tuple[int, bool]:
            found = len(match_names(at(depth), classes))
            return found, found > 0 and depth > 0  # in a tie, sub-folders say more

        return at(max(range(max(map(len, folders)) or 1), key=classes_found))


def _kind_of(file: Path) -> str:
    """Return a file's kind by its name, or else by its content, as DICOM often has no suffix."""
    kind = names.kind_by_name(file.name)
    if kind != names.UNKNOWN:
        return kind
    with file.open("rb") as opened:
        return names.kind_by_content(opened.read(names.SNIFFED_BYTES))
