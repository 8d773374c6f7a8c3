"""Why a case of PyTorch's operator samples does not match the CPU on a healthy simulated GPU."""

import re
from typing import Any

BY_OUTCOME = {
    "random": "give random output",
    "undefined": "give uninitialised memory",
    "no reference": "have no CPU form",
}
BY_ERROR = {
    "cuFFT error": "need cuFFT, which is not simulated",
    "cusolverDnCreate": "need cuSOLVER, which is not simulated",
    "cusparseCreate": "need cuSPARSE, which is not simulated",
}


def reason_for(result: dict[str, Any]) -> str:
    """Empty if none is known."""
    if result["outcome"] == "error":
        known = (why for error, why in BY_ERROR.items() if re.search(error, result["detail"]))
        return next(known, "")
    return BY_OUTCOME.get(result["outcome"], "")
