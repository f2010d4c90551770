"""`python -m benchmarks` times the three large shapes, and saves the results."""

from benchmarks.core import main

main()
