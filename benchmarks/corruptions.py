"""What each corruption of Table 5 costs the loader, with the full recipe at 224 px.

    python benchmarks/corruptions.py [--images FOLDER] [--device cuda]

Each round times a corruption between two timings without one. The cost is the median of the rounds.
"""

import argparse
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from ffcv_dsbias import write
from ffcv_dsbias.loader.backends.select import LoaderOptions
from ffcv_dsbias.loader.device import find_device
from ffcv_dsbias.loader.plan.corruption import Corruption
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.loader.stream import Stream
from ffcv_dsbias.store.source import Source
from ffcv_dsbias.studies.sweep.settings import load_settings

from common import PHOTOS, print_table, require_folder, run, save
from loader_ratios import SIDE, steady_rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=Path, default=PHOTOS / "imagenet", help="a folder")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--batches", type=int, default=6, help="of 256, in each timing")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("corruptions.json"))
    args = parser.parse_args()
    require_folder(args.images, "--images")
    kinds = load_settings("corruptions.yaml", {}).grid["data.corruption"]
    shares: dict[str, list[float]] = {kind: [] for kind in kinds if kind != "none"}
    with tempfile.TemporaryDirectory() as work:
        write("sample", path=args.images, root=work, n_val=0)
        files = {"sample": Source(Path(work), "sample").open("train")}

        def rate(kind: str) -> float:
            stream_spec = StreamSpec(256, SIDE, "full", 0, Corruption.parse(kind, SIDE, "train"))
            stream = Stream(files, stream_spec, LoaderOptions(find_device(args.device)))
            with closing(stream.training(0)) as batches:
                return steady_rate(batches, skip=2, count=args.batches)

        before = rate("none")
        for kind in tqdm(list(shares) * args.rounds, desc="timing"):
            corrupted = rate(kind)
            after = rate("none")
            shares[kind].append(2 * corrupted / (before + after))
            before = after
    costs = {kind: 1 - statistics.median(values) for kind, values in shares.items()}
    rows = [[kind, f"{cost:.0%}"] for kind, cost in costs.items()]
    print_table(["corruption", "of the rate is lost"], rows)
    print("Target: at most 30%.")
    save(args.out, {"costs": costs, "rounds": shares})


if __name__ == "__main__":
    run(main)
