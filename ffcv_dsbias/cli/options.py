"""Flags that several verbs share."""

import argparse


def add_root(parser: argparse.ArgumentParser) -> None:
    about = "the workspace (default: $DSB_ROOT, else ./dsb-data)"
    parser.add_argument("--root", metavar="DIR", help=about)
