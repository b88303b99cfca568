"""What the reasons to skip or leave out an image mean, and their remedies."""

from collections import Counter
from collections.abc import Mapping

_POOL = "--pool-splits draws from all of the dataset's splits."
_REMEDIES = {
    "unreadable": "Such files are empty, cut short or no images, as a failed download leaves them. "
    "Open one to see, and fetch them again.",
    "damaged": "Their bytes were altered on the disk or on the way. Fetch them again.",
    "unsupported": "Convert unsupported files to PNG first.",
    "lfs_pointer": "Git LFS has not fetched them. Run `git lfs pull` in the clone.",
    "too_large": "--max-pixels and --max-bytes raise the limits.",
    "duplicate": "They are copies of other images, byte for byte, as when a server answers every "
    "URL with one picture.",
    "copy_in_validation": "They are near copies of validation images. Without --n and --n-val "
    "all copies go to one split, and --ungrouped lets them part.",
    "placeholder": 'Flickr answers with "no longer available". Use a mirror of the images.',
    "crashed": "Decoding them ends the worker. Check the free memory, or lower --workers.",
    "no_permission": "Make the files readable.",
    "no_bytes": "The parquet rows hold paths and no bytes. Point --path at the images themselves.",
    "private_address": "--allow-private allows addresses on your own network.",
    "unreachable": "Check the network and HTTPS_PROXY, or raise --timeout.",
    "too_slow": "Raise --timeout, or lower --connections.",
    "opted_out": "Their host forbids such use in its X-Robots-Tag header.",
    "skipped_host": "--skip-host rules their host out.",
    "http_401": "The host wants a login, which a list of URLs cannot give.",
    "http_403": "The host refuses us. Many want a contact: give yours with --user-agent.",
    "http_404": "The links are dead. Use a mirror that holds the images themselves.",
    "no_class": "With --classes, each image must lie in a folder named after its class, or in a "
    "shard with a .cls file or a `label` column. With --label-column, its row of the table must "
    "have a value.",
    "companion": "Companions are other images' masks, thumbnails or previews, and "
    "--keep-companions samples them too. Develop raw camera files first.",
    "not_in_table": "The table must name the images as their paths end.",
    "no_patient": "Their rows or paths give no patient. Check --patient-column.",
    "filtered": "--filter must name values that the table has.",
    "other_split": _POOL,
    "folders_or_shards_of_other_splits": _POOL,
}


def remedies(counts: Counter[str]) -> list[str]:
    """Return a sentence for each counted reason that has a remedy."""
    return list(dict.fromkeys(text for reason, text in _REMEDIES.items() if counts[reason]))


def main_reason(counts: Counter[str], kept: int) -> str | None:
    """Return the one reason for which most of some images were lost, if there is one."""
    total = counts.total() + kept
    return next((reason for reason, count in counts.items() if 2 * count > total), None)


def main_cause(counts: Counter[str], kept: int, examples: Mapping[str, list[str]]) -> str | None:
    """Describe the `main_reason`, with examples and its remedy."""
    reason = main_reason(counts, kept)
    if reason is None:
        return None
    shown = ", ".join(examples.get(reason, ()))
    such_as = f", such as {shown}" if shown else ""
    lost = f"{counts[reason]:,} of {counts.total() + kept:,} images are lost as {reason}{such_as}."
    return f"{lost} {_REMEDIES.get(reason, '')}".strip()
