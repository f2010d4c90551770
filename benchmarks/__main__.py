"""`python -m benchmarks` prints the main table. Give a path to have its chart too."""

import sys

from benchmarks.core import main

main(*sys.argv[1:])
