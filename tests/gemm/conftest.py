import sys
from pathlib import Path

BLAS = Path(__file__).parents[1] / "blas"
sys.path[:0] = [str(BLAS), str(BLAS / "programs")]
