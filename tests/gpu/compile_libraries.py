"""Puts the program of checks_libraries.py into the suite's folder, which is the last argument."""

import shutil
import sys
from pathlib import Path

shutil.copy(Path(__file__).parents[1] / "libraries" / "programs" / "product.py", sys.argv[-1])
