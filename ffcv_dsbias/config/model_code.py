"""Finds and reads the files of a user's own model, without running any of them."""

import ast
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..common.errors import DsbError, say_once

MAIN = "__main__"
_DOTTED_NAME = r"(?!\d)\w+(\.(?!\d)\w+)*"
_OUR_PACKAGE = __name__.partition(".")[0]
_FOLDERS_OF_PIP = ("site-packages", "dist-packages")
_added_folders: set[str] = set()


@dataclass(frozen=True)
class ModelCode:
    """The source of a user's own model.

    Attributes:
        folder: The folder from which its module is imported.
        files: By module name, its file and those that it imports from the same folder.
        digest: A digest of those files, which comments and layout do not change.
    """

    folder: Path
    files: dict[str, Path]
    digest: str


def names_a_function(arch: str) -> bool:
    """Say whether a value of model.arch has the form package.module:function."""
    return bool(re.fullmatch(f"{_DOTTED_NAME}:{_DOTTED_NAME}", arch))


def find_code_dir(arch: str, code_dir: str | None) -> Path | None:
    """Return the folder that holds the module of `arch`, or None if pip's does or none does."""
    folder = _folder_of(arch.partition(":")[0], code_dir)
    return None if folder is None or folder.name in _FOLDERS_OF_PIP else folder


def read_model_code(arch: str, code_dir: str | None) -> ModelCode | None:
    """Return the source of the module of `arch`, or None if it has no file to be found."""
    module = arch.partition(":")[0]
    script = getattr(sys.modules[MAIN], "__file__", None) if module == MAIN else None
    if script and Path(script).is_file():
        folder = Path(script).absolute().parent
        return _read(MAIN, Path(script), folder)
    found = _folder_of(module, code_dir)
    file = found and _file_of(module, found)
    return _read(module, file, found) if found and file else None


@contextmanager
def searched_first(folder: Path) -> Iterator[None]:
    """Put a folder first on sys.path for a block. It then stays last, for later imports."""
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
            _added_folders.add(str(folder))


def _folder_of(module: str, code_dir: str | None) -> Path | None:
    """Look in `code_dir`, then where Python does, and then in the current folder."""
    if module == MAIN:
        return None
    if code_dir:
        given = Path(code_dir).expanduser().absolute()
        if _file_of(module, given):
            return given
        say_once(f"{module} is not in model.code_dir, {given}, so it is looked for elsewhere.")
    pythons = [Path(entry) for entry in sys.path if entry not in _added_folders]
    folders = [*pythons, Path(), *_editable_folders(module)]
    return next((folder.absolute() for folder in folders if _file_of(module, folder)), None)


def _editable_folders(module: str) -> list[Path]:
    """Return where `pip install -e` has left a module's package, which need not be on sys.path."""
    package = module.partition(".")[0]
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(package)
        if spec and spec.submodule_search_locations:
            return [Path(location).parent for location in spec.submodule_search_locations]
    return []


def _file_of(module: str, folder: Path) -> Path | None:
    path = folder.joinpath(*module.split("."))
    candidates = path / "__init__.py", path.with_name(f"{path.name}.py")
    return next((file for file in candidates if file.is_file()), None)


def _read(module: str, file: Path, folder: Path) -> ModelCode:
    """Read a module and, unless pip installed it, all that it imports from its own folder."""
    files = {module: file}
    texts = {}
    unread = [module]
    while unread:
        name = unread.pop()
        tree = _parse(files[name])
        texts[name] = ast.unparse(tree)
        if folder.name in _FOLDERS_OF_PIP:
            break
        package = name if files[name].stem == "__init__" else name.rpartition(".")[0]
        for imported in _imports(tree, package):
            found = _file_of(imported, folder)
            if found and imported not in files and imported.partition(".")[0] != _OUR_PACKAGE:
                files[imported] = found
                unread.append(imported)
    digest = hashlib.sha256(ascii(sorted(texts.items())).encode()).hexdigest()
    return ModelCode(folder, files, digest)


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), file)
    except (SyntaxError, ValueError) as error:
        raise DsbError(f"{file}, which model.arch needs, is not valid Python: {error}.") from None


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """Yield the full name of all that a module imports. Some are not modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package fails when it is run
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield base
                yield from (f"{base}.{alias.name}" for alias in node.names)
