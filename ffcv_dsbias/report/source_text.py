"""Written sources as text for a terminal."""

from pathlib import Path

import numpy as np

from ..beton.manifest import SPLITS, Manifest
from ..beton.source import Source
from ..beton.stored import RAW
from ..errors import DsbError, printable
from ..sources.recipe import load_recipe, recipe_names


def describe_counts(manifest: Manifest) -> str:
    counts = manifest.counts
    text = f"{counts['train']:,} training and {counts['val']:,} validation images"
    skips = ", ".join(f"{count:,} {reason}" for reason, count in manifest.skips.items())
    text += f" of {counts['found']:,} found; skipped {skips or 'none'}"
    if manifest.settings["quality"] == "keep" and counts["stored_raw"]:
        text += f"; {counts['stored_raw']:,} could not be kept and are stored raw"
    return text


def describe_origin(manifest: Manifest) -> list[str]:
    """What was found, and what was passed over."""
    if "layouts" not in (origin := manifest.origin):
        return []
    found = f"from {' and '.join(origin['layouts'])}, split by {origin['split_by']}"
    if origin["variant"]:
        found += f"; it looks like {origin['variant']}"
    if paper := load_recipe(manifest.name).paper:
        found += f"; the paper used {paper}"
    lines = [f"origin: {found}"]
    if shards := origin["shards"]:
        lines.append(f"shards: sampled from a random {shards['used']:,} of {shards['of']:,}")
    if left_out := origin["left_out"]:
        lines.append(f"left out: {', '.join(f'{n:,} {reason}' for reason, n in left_out.items())}")
    if repeats := origin["top_repeats"]:
        listed = (f"{repeat['key']!r} ({repeat['copies_skipped']:,} more)" for repeat in repeats)
        lines.append(f"most repeated: {', '.join(listed)}")
    return lines


def describe_workspace(root: Path) -> str:
    """The recipes, and the sources that are written."""
    written = sorted({path.parent.name for path in (root / "beton").glob("[!.]*/*.beton")})
    unfinished = sorted(path.name[1:-5] for path in (root / "beton").glob(".*.work"))
    lines = [f"In {root}:"]
    for name in dict.fromkeys([*recipe_names(), *written, *unfinished]):
        states = ["unfinished: repeat its command"] if name in unfinished else []
        if name in written:
            try:
                source = Source(root, name)
                counts = source.manifest.counts if source.manifest else None
                sizes = f"{counts['train']:,} + {counts['val']:,} images" if counts else "written"
                states.insert(0, f"{sizes}, {source.pixel_settings()}")
            except DsbError:
                states.insert(0, "damaged: see `dsb inspect`")
        lines.append(
            f"  {name:13} {load_recipe(name).title:31} {'; '.join(states) or 'not written'}"
        )
    return printable("\n".join(lines))


def describe_source(source: Source) -> str:
    lines = [f"source: {source.name}, in {source.folder}"]
    if manifest := source.manifest:
        lines += [
            f"sample: {describe_counts(manifest)}" + ("; synthetic" if manifest.synthetic else ""),
            f"settings: {source.pixel_settings()}, seed {manifest.settings['seed']}",
            f"label: one of {len(manifest.classes):,} classes"
            if manifest.classes
            else f"label: {manifest.label} ({manifest.label_kind})",
            *describe_origin(manifest),
            *(f"warning: {printable(text)}" for text in manifest.origin.get("warnings", ())),
        ]
    else:
        lines.append("settings and checksums: none recorded, as it has no manifest")
    for split in SPLITS:
        if not source.beton_path(split).exists():
            continue
        file = source.open(split)
        line = f"{split}: {len(file):,} images, {file.size / 1e6:,.1f} MB"
        if len(file):
            entries = file.entries
            shorter = np.minimum(entries["width"], entries["height"])
            line += (
                f", {(entries['mode'] == RAW).sum():,} raw; shorter side {shorter.min()} to "
                f"{shorter.max()}, median {np.median(shorter):.0f}"
            )
        lines.append(line)
    return "\n".join(lines)
