"""Images per second, beside the peers', as tables and JSON.

python benchmarks/throughput.py [--images FOLDER]
    the CPU loader and the writer against stock FFCV and timm
python benchmarks/throughput.py --config FILE [--section.key VALUE ...]
    a config's loader, model and both together, which one limits, and the hours a run takes
python benchmarks/throughput.py --gpu-suite
    the `gpu` tests, and that for the paper's two configs, on generated images
"""

import argparse
from pathlib import Path

from ffcv_dsbias.cli.options import overrides_in
from ffcv_dsbias.host import allowed_cores

from common import run, save


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    mode("--config", metavar="FILE")
    mode("--gpu-suite", action="store_true")
    add("--images", type=Path, metavar="FOLDER", help="with --config, in place of its sources")
    add("--rounds", type=int, help="default: 5, or with --config 3")
    add("--out", type=Path, default=Path("throughput.json"))
    add = parser.add_argument_group("the loader and the writer").add_argument
    add("--n", type=int, help="use a sample of this many (default: all)")
    add("--workers", type=int, default=allowed_cores())
    add("--batch-size", type=int, default=256)
    add("--batches", type=int, default=8, help="timed in each round, by a peer")
    add("--write-images", type=int, default=9600, help="written in each round")
    add = parser.add_argument_group("a config, and the suite").add_argument
    add("--seconds", type=float, default=2, help="the least that each timing lasts")
    add("--world-sizes", metavar="2,4", help="default: the powers of two up to the GPUs present")
    add("--no-peers", action="store_true")
    add("--budget", type=float, default=465, help="seconds after which the suite is cut short")
    add("--warm-up", action="store_true", help=argparse.SUPPRESS)
    args, rest = parser.parse_known_args()
    if args.rounds is None:
        args.rounds = 3 if args.config or args.gpu_suite else 5
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    if args.gpu_suite:
        import gpu_suite

        gpu_suite.measure(args, dict(overrides_in(rest)))
    elif args.config:
        import config_rates

        config_rates.measure(args, dict(overrides_in(rest)))
    elif rest:
        parser.error(f"{rest[0]} is unknown, or needs --config")
    else:
        import loader_ratios

        save(args.out, loader_ratios.measure(args))


if __name__ == "__main__":
    run(main)
