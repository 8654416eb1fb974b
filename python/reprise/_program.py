"""The program that comes with the wheel."""

import os
import sys
from pathlib import Path
from typing import NoReturn

BUNDLED = Path(__file__).parent / "_bundle/bin/reprise"


def main() -> NoReturn:
    """The command `reprise`. The program replaces this process, so signals and the status are its own."""
    os.execv(BUNDLED, [str(BUNDLED), *sys.argv[1:]])
