"""Sets the findings against the well-known fixes of real programs.

python -m benchmarks.advice record DIR    needs 16 cores and the programs' libraries
python -m benchmarks.advice table DIR     predicted against measured
"""

import argparse
from pathlib import Path

from benchmarks.advice.fixes import CHAINS
from benchmarks.advice.record import record
from benchmarks.advice.table import table

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("action", choices=["record", "table"])
parser.add_argument("folder", metavar="DIR", type=Path)
parser.add_argument("--programs", default=",".join(CHAINS))
parser.add_argument("--seconds", type=float, default=600, help="the most that recording may take")
arguments = parser.parse_args()
if arguments.action == "record":
    record(arguments.folder, arguments.programs.split(","), arguments.seconds)
else:
    table(arguments.folder, arguments.programs.split(","))
