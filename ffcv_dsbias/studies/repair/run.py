"""`repair`: from some labelled sources to a repaired folder, with the proof."""

import shutil
from collections import Counter
from pathlib import Path
from typing import cast

import numpy as np
from torchvision.datasets.folder import IMG_EXTENSIONS

from ...common.errors import DsbError
from ...common.files import exclusive
from ...common.workspace import StrPath, Workspace, resolve_root
from ...loader.device import find_device
from ...readers.locate import is_dataset
from ...report.notebook import WithReport
from ...report.parts.output import PAGE
from ..compare.rungs.rung import Context
from ..labels.balance import Balance
from ..related.copies import find_pairs
from ..related.groups import groups_of, patients_of
from ..reports import write_report
from ..sides.embeddings import DEFAULT_MODEL, Model
from ..sides.inputs import Several, each_given, folder_name, open_sides
from ..sides.sample import gather
from .folder import (
    copy_originals,
    require_files,
    require_free,
    require_one_split,
    targets_of,
    write_table,
)
from .plan import KEPT, make_plan
from .proof import measure, probe_of
from .section import REPAIR_FILE, Repair, worst_cell


def repair(
    sources: Several,
    *,
    out: StrPath,
    model: str | None = None,
    root: StrPath | None = None,
    device: str = "auto",
) -> Repair:
    """Write a copy of some labelled sources in which the source does not predict the label.

    This is `dsb repair`. It drops the leaks, gives each source the same shares of the classes, and
    measures the result. The originals are never changed.

    Args:
        sources: Two or more datasets, or a mapping from names to them. Each is a folder with a
            folder for each class, a list of such files, or a written source that has classes.
        out: A new folder. It gets a folder of the kept originals for each class, as torchvision's
            `ImageFolder` reads it, with repair.csv and report.html.
        model: The pretrained model that proposes copies, and whose features the label probe reads.
        root: The workspace. The default is $DSB_ROOT, else ./dsb-data.
        device: Where the model runs: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.

    Returns:
        The content of repair.json, as a dictionary, with the state `before` and `after`. In a
        notebook it shows as its report.

    Raises:
        DsbError: The input or the set-up is at fault. The message names the remedy.
    """
    given = each_given(sources)
    if len(given) < 2:
        raise DsbError("A repair needs two or more sources or paths, each given on its own.")
    root = resolve_root(root)
    out = Path(out).expanduser().resolve()
    require_free(out, [str(images) for _, images in given if not is_dataset(images)])
    pretrained = Model(model or DEFAULT_MODEL, root, find_device(device))
    sample = gather(open_sides(given, root, None))
    require_free(out, [side.path for side in sample.sides if side.path])
    require_one_split(sample.sides, root)
    require_files(sample)
    Balance(sample.labels, sample.classes).require_classes(2, "A repair")

    pairs = find_pairs(sample, pretrained.usual_view(sample))
    groups = groups_of(patients_of(sample.originals)[sample.rows], pairs.rows)
    plan = make_plan(sample.labels, sample.classes, pairs.rows[pairs.is_copy], groups)
    is_kept = plan.actions == KEPT
    scored = np.isin(plan.actions, [KEPT, "surplus"])
    probe = probe_of(Context(sample, root, pretrained))
    before = measure(sample, probe, groups, sample.classes != "", scored)
    after = measure(sample, probe, groups, is_kept, scored)
    results = Workspace(root).repairs / folder_name(sample.sides, model, str(out))
    targets = targets_of(sample, plan)
    suffixes = Counter(Path(target).suffix.lower() for target in targets.values())
    content = Repair(
        sources=sample.names,
        linked=plan.is_linked,
        dropped=dict(Counter(plan.actions[~is_kept].tolist())),
        lacking=plan.lacking,
        skipped=sample.skipped,
        unusual={kind: count for kind, count in suffixes.items() if kind not in IMG_EXTENSIONS},
        before=before,
        after=after,
        worst_before=worst_cell(before)["accuracy"],
        worst_after=worst_cell(after)["accuracy"],
        model=pretrained.name,
        out=str(out),
        results=str(results),
    )
    results.mkdir(parents=True, exist_ok=True)
    with exclusive(results / ".repair.lock", f"Another process is writing {out}."):
        partial = out.with_name(f".{out.name}.partial")
        partial.mkdir(parents=True, exist_ok=True)
        copy_originals(sample, targets, partial)
        write_table(sample, plan, targets, partial)
        REPAIR_FILE.save(results, content)
        shutil.copyfile(write_report(results), partial / PAGE)  # whose folders would be classes
        partial.replace(out)
    return cast(Repair, WithReport(REPAIR_FILE.load(results), out / PAGE))
