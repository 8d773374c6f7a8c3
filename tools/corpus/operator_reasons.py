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
    "cublas.(getr[fs]|geqrf|trsm)Batched": "need cuBLAS's solvers, which are not simulated",
    "'SparseCsrCUDA' backend|not supported on CUDA": "have samples for a CPU alone",
}
# Where PyTorch's own CUDA code and CPU code part ways. A pattern matches the start of a case.
BY_CASE = {
    "_?native_batch_norm": "return saved statistics that the CPU leaves empty",
    "topk b?float16": "break ties in another order",
    "matrix_exp|.*conv_transpose.d bfloat16": "round in another order, where terms cancel",
    ".*multi_margin_loss b?float16": "sum in half precision, and have only a double on the CPU",
}


def reason_for(result: dict[str, Any]) -> str:
    """Empty if none is known."""
    if result["outcome"] == "error":
        known = (why for error, why in BY_ERROR.items() if re.search(error, result["detail"]))
        return next(known, "")
    if result["outcome"] == "differs":
        return next((why for case, why in BY_CASE.items() if re.match(case, result["case"])), "")
    return BY_OUTCOME.get(result["outcome"], "")
