"""Sample a dataset into .beton files. Repeat the command to resume."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import DsbError
from ..workspace import resolve_root, source_folder, source_names
from .options import add_root


def _declare(parser: argparse.ArgumentParser) -> None:
    """A flag that is not given is not passed on, so the defaults are those of `write`."""
    parser.argument_default = argparse.SUPPRESS
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--source", metavar="NAME", help="a recipe or any new name, or several as a,b,c")
    add("--list", action="store_true", help="show the recipes, and what is written")
    add = parser.add_argument
    add(
        "--path",
        help="folder, file, glob or URL (default: as in ROOT/sources.yaml, else ROOT/raw/NAME)",
    )
    add_root(parser)
    add("--n", type=int, help="training images, exactly (default: all that validation leaves)")
    about = "validation images (default: a fifth of --n, else a sixth of all; at most 10,000)"
    add("--n-val", type=int, metavar="N", help=about)
    add("--seed", type=int, help="chooses the sample (default: 0)")
    add("--classes", action="store_true", help="keep class labels and a train and val split")
    add("--shards", type=int, metavar="K", help="sample from a random K of the shards only")
    add("--workers", type=int, metavar="K", help="processes (default: one per core)")
    add("--overwrite", action="store_true", help="replace the source if it is already written")
    add = parser.add_argument_group("storage").add_argument
    add("--quality", metavar="Q", help="JPEG quality 1-100, keep or raw (default: 90)")
    add("--short-side", type=int, metavar="PX", help="shrink to this (default: 500; squares: 512)")
    add("--grey-square", action="store_true", help="store grey squares, as the X-ray recipes do")
    add("--max-pixels", type=int, metavar="N", help="skip larger images (default: 178956970)")
    add("--max-bytes", type=int, metavar="N", help="skip larger files (default: 268435456)")
    add = parser.add_argument_group("tables").add_argument
    add("--table", metavar="FILE", help="use only the images that this table names")
    add("--file-column", metavar="NAME", help="its column of file names or paths")
    add("--patient-column", metavar="NAME", help="its column of patients, to split by")
    add("--filter", action="append", metavar="COLUMN=A,B", help="keep only such rows; repeatable")
    add("--url-column", metavar="NAME", help="in a list of URLs, if it has an unusual name")
    add = parser.add_argument_group("downloads").add_argument
    add("--connections", type=int, metavar="N", help="in all (default: 64)")
    add("--per-host", type=int, metavar="N", help="to one host (default: 4)")
    add("--timeout", type=int, metavar="S", help="for a silent server (default: 20)")
    add("--allow-private", action="store_true", help="also fetch from private addresses")


def _is_done(folder: Path, options: dict[str, Any]) -> bool:
    """Written with the same sample and storage, as by this command before it was cut short."""
    from ..beton.manifest import MANIFEST, Manifest

    if options.get("overwrite") or not (folder / MANIFEST).exists():
        return False
    settings = Manifest.load(folder).settings
    asked = {"n": None, "seed": 0, "quality": 90, "classes": False, **options}
    return all(
        str(asked[key]).lower() == str(settings[key]).lower() for key in settings if key in asked
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    _declare(parser)
    options = vars(parser.parse_args(words))
    root = resolve_root(options.get("root"))

    from ..beton.manifest import Manifest
    from ..report.source_text import describe_counts, describe_origin, describe_workspace
    from ..sources.locate import path_among_several
    from ..writing.write import write

    if options.get("list"):
        print(describe_workspace(root))
        return
    names, path, failures = source_names(options.pop("source")), options.pop("path", None), []
    for name in names:
        several = len(names) > 1
        if several and _is_done(source_folder(root, name), options):
            print(f"{name} is already written.")
            continue
        try:
            folder = write(
                name, path=path_among_several(path, name) if several else path, **options
            )
        except DsbError as error:
            failures.append(f"{name}: {error}" if several else str(error))
            continue
        manifest = Manifest.load(folder)
        print(
            f"Wrote {folder}: {describe_counts(manifest)}.",
            *describe_origin(manifest),
            sep="\n  ",
            flush=True,
        )
    if failures:
        raise DsbError("\n".join(failures))
