"""Images per second, beside the peers', as tables and JSON.

python benchmarks/throughput.py [--images FOLDER] [--avx2]
    the loader, our FFCV operations and the writer against FFCV, timm, torchvision and DALI
python benchmarks/throughput.py --inputs [--images FOLDER] [--xrays FOLDER]
    the loader on the X-ray input, each cue and MoCo's views, against the full recipe
python benchmarks/throughput.py --config FILE [--section.key VALUE ...]
    a config's loader, model and both together, which one limits, and the hours a run takes
python benchmarks/throughput.py --gpu-suite
    the `gpu` tests, and that for the paper's two configs, on generated images
"""

import argparse
from pathlib import Path

from ffcv_dsbias.cli.options import overrides_in
from ffcv_dsbias.common.host import allowed_cores

from common import add_avx2_flag, run, save


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--config", metavar="FILE")
    mode.add_argument("--inputs", action="store_true")
    mode.add_argument("--gpu-suite", action="store_true")
    parser.add_argument(
        "--images", type=Path, metavar="FOLDER", help="with --config, in place of its sources"
    )
    parser.add_argument("--xrays", type=Path, metavar="FOLDER", help="with --inputs")
    parser.add_argument("--rounds", type=int, help="default: 5, or with --config 3")
    add_avx2_flag(parser)
    parser.add_argument("--out", type=Path, default=Path("throughput.json"))

    loader = parser.add_argument_group("the loader and the writer")
    loader.add_argument("--n", type=int, help="use a sample of this many (default: all)")
    loader.add_argument("--workers", type=int, default=allowed_cores())
    loader.add_argument("--batch-size", type=int, default=256)
    loader.add_argument("--batches", type=int, default=8, help="timed in each round, by a peer")
    loader.add_argument("--write-images", type=int, default=9600, help="written in each round")

    config = parser.add_argument_group("a config, and the suite")
    config.add_argument("--seconds", type=float, default=2, help="the least that each timing lasts")
    config.add_argument(
        "--world-sizes", metavar="2,4", help="default: the powers of two up to the GPUs present"
    )
    config.add_argument("--no-peers", action="store_true")
    config.add_argument(
        "--budget", type=float, default=540, help="seconds after which the suite is cut short"
    )
    return parser


def main() -> None:
    parser = _parser()
    args, rest = parser.parse_known_args()
    if args.rounds is None:
        args.rounds = 3 if args.config or args.gpu_suite else 5
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.xrays and not args.inputs:
        parser.error("--xrays needs --inputs")

    if args.gpu_suite:
        import gpu_suite

        gpu_suite.measure(args, dict(overrides_in(rest)))
    elif args.config:
        import config_rates

        config_rates.measure(args, dict(overrides_in(rest)))
    elif rest:
        parser.error(f"{rest[0]} is unknown, or needs --config")
    elif args.inputs:
        import input_rates

        save(args.out, input_rates.measure(args))
    else:
        import loader_ratios

        save(args.out, loader_ratios.measure(args))


if __name__ == "__main__":
    run(main)
