"""The program that the launcher starts."""

import sys
from pathlib import Path

from .launcher import serve
from .run import run

if __name__ == "__main__":
    sys.exit(serve(Path(sys.argv[1]), run))
