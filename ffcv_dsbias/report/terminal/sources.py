"""Written sources as text for a terminal."""

from pathlib import Path

import numpy as np

from ...common.errors import DsbError, printable
from ...common.privacy import without_secrets
from ...common.workspace import Workspace
from ...download.host_loss import describe_hosts
from ...readers.recipe import load_recipe, recipe_names
from ...store.manifest import SPLITS, Kind, Manifest
from ...store.reader import BetonFile
from ...store.source import Source
from ...store.stored import RAW
from ...writer.request import with_notes


def _list_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def describe_counts(manifest: Manifest) -> str:
    """Say how many images were found, written and skipped."""
    counts = manifest.counts
    text = (
        f"{counts['train']:,} training and {counts['val']:,} validation images of "
        f"{counts['found']:,} found; skipped {_list_counts(manifest.skips) or 'none'}"
    )
    if counts.get("not_drawn"):
        text += f"; {counts['not_drawn']:,} not drawn"
    if manifest.settings["quality"] == "keep" and counts["stored_raw"]:
        text += f"; {counts['stored_raw']:,} could not be kept and are stored raw"
    return text


def describe_origin(manifest: Manifest) -> list[str]:
    """Return lines on where the images came from, and on what was passed over."""
    origin = manifest.origin
    if Kind.BLEND in manifest.kind or not origin:
        return []
    first_line = f"origin: from {' and '.join(origin['layouts'])}, split by {origin['split_by']}"
    if origin["variant"]:
        first_line += f"; it looks like {origin['variant']}"
    paper_variant = load_recipe(manifest.name).paper
    if paper_variant:
        first_line += f"; the paper used {paper_variant}"
    lines = [first_line]
    if like := origin.get("like"):
        found = " and ".join(f"{count:,} by {how}" for how, count in like["found_by"].items())
        lines.insert(0, f"like: the sample of {like['name']}, whose images were found {found}")
        lines[0] += ". What follows is of its draw."
    shards = origin["shards"]
    if shards:
        lines.append(f"shards: sampled from a random {shards['used']:,} of {shards['of']:,}")
    if origin["left_out"]:
        lines.append(f"left out: {_list_counts(origin['left_out'])}")
    if origin.get("rows_without_file"):
        lines.append(f"rows of the table whose file was not found: {origin['rows_without_file']:,}")
    if origin.get("passed_over"):
        lines.append(f"passed over: {_list_counts(origin['passed_over'])}")
    for reason, examples in origin.get("examples", {}).items():
        lines.append(f"{reason}, such as: {', '.join(map(repr, examples))}")
    if origin.get("hosts"):
        lines.append(describe_hosts(origin["hosts"]))
    if origin["top_repeats"]:
        repeats = ", ".join(
            f"{repeat['key']!r} ({repeat['copies_skipped']:,} more)"
            for repeat in origin["top_repeats"]
        )
        lines.append(f"most repeated: {repeats}")
    return list(map(without_secrets, lines))


def describe_workspace(root: Path) -> str:
    """List the recipes and the workspace's other sources, and say which are written."""
    workspace = Workspace(root)
    written = sorted(workspace.written_sources())
    unfinished = sorted(path.stem.removeprefix(".") for path in workspace.sources.glob(".*.work"))
    lines = [f"In {root}:"]
    for name in dict.fromkeys([*recipe_names(root), *written, *unfinished]):
        states = []
        if name in written:
            states.append(_describe_written(root, name))
        if name in unfinished:
            states.append("unfinished: repeat its command")
        state = "; ".join(states) or "not written"
        try:
            lines.append(f"  {name:13} {load_recipe(name, root).title:31} {state}")
        except DsbError as error:
            lines.append(f"  {name:13} {state}. {error}")
    return printable("\n".join(lines))


def _describe_written(root: Path, name: str) -> str:
    try:
        source = Source(root, name)
        size = "written"
        if source.manifest:
            counts = source.manifest.counts
            size = f"{counts['train']:,} + {counts['val']:,} images"
        return f"{size}, {source.pixel_settings()}"
    except DsbError:
        return "damaged: see `dsb inspect`"


def describe_source(source: Source) -> str:
    """Describe a source's sample, settings, origin and files, as `dsb inspect` prints them."""
    lines = [f"source: {source.name}, in {source.folder}"]
    if source.manifest:
        lines += _describe_manifest(source, with_notes(source.manifest, source.folder))
    else:
        lines.append("settings and checksums: none recorded, as it has no manifest")
    for split in SPLITS:
        if source.beton_path(split).exists():
            lines.append(f"{split}: {_describe_file(source.open(split))}")
    return "\n".join(lines)


def _describe_manifest(source: Source, manifest: Manifest) -> list[str]:
    sample = describe_counts(manifest)
    if manifest.synthetic:
        sample += "; synthetic"
    if manifest.classes:
        label = f"one of {len(manifest.classes):,} classes"
    else:
        label = f"{manifest.label} ({manifest.label_kind})"
    return [
        f"sample: {sample}",
        f"settings: {source.pixel_settings()}, seed {manifest.settings['seed']}",
        f"label: {label}",
        *describe_origin(manifest),
        *(f"warning: {printable(text)}" for text in manifest.origin.get("warnings", ())),
        *(f"caveat: {text}" for text in manifest.caveats),
    ]


def _describe_file(file: BetonFile) -> str:
    text = f"{len(file):,} images, {file.size / 1e6:,.1f} MB"
    if len(file):
        n_raw = (file.entries["mode"] == RAW).sum()
        shorter = np.minimum(file.entries["width"], file.entries["height"])
        text += (
            f", {n_raw:,} raw; shorter side {shorter.min()} to {shorter.max()}, "
            f"median {np.median(shorter):.0f}"
        )
    return text
