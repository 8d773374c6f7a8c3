"""Makes packs, and the binaries that need them."""

import json
import os
import re
import subprocess
from functools import cache

import nvcc
from places import BUILD, CUDA_INCLUDE, SOURCE

PROGRAMS = SOURCE / "tests" / "pack" / "programs"
EXAMPLES = SOURCE / "examples" / "packs"
PASCAL = "--gpu sm_60 --driver 12.9"
HOPPER = "--gpu sm_90 --driver 13.0"
BOTH = ["cuModuleLoadData", "cuLibraryLoadData"]
# The toolkit's NVRTC, wherever that is.
NVRTC = {
    "GPUSHIM_LIBRARIES": ":".join(str(CUDA_INCLUDE.parent / name) for name in ("lib64", "lib"))
}


def code(name, *flags, kind="fatbin"):
    return nvcc.compile_to(kind, PROGRAMS / f"{name}.cu", *flags)


def machine_code(name, *flags):
    """A fat binary that runs on neither PASCAL nor HOPPER."""
    return code(name, *nvcc.cubin_for(75), *flags)


def mangled(name, word):
    return re.search(
        rf"\.entry (\w*{word}\w*)", code(name, *nvcc.ptx_for(75), kind="ptx").read_text()
    )[1]


def pack(folder, *entries, **files):
    """The variables that name a new pack. Each of `files` is written as NAME.cu."""
    folder.mkdir(exist_ok=True)
    (folder / "pack.json").write_text(json.dumps({"schema": 1, "kernels": entries}, default=str))
    for name, text in files.items():
        (folder / f"{name}.cu").write_text(text)
    return {"GPUSHIM_PACKS": folder, **NVRTC}


@cache
def host_library(source=PROGRAMS / "fallbacks.cpp"):
    output = BUILD / "tests" / "pack" / f"lib{source.stem}.so"
    draft = output.with_suffix(f".{os.getpid()}")
    folders = [f"-I{SOURCE}/include", f"-I{CUDA_INCLUDE}"]
    driver = BUILD / "sim" / "libcuda.so.1"
    subprocess.run(
        ["c++", "-std=c++17", "-shared", "-fPIC", *folders, source, driver, "-o", draft], check=True
    )
    return draft.rename(output)


def host(match, symbol):
    return {"match": match, "host": host_library(), "symbol": symbol}


def supplied(done):
    """The kernels that came from a pack, and how."""
    return {
        event["kernel"]["demangled"]: event["detail"]
        for event in done.of("repair")
        if event["method"] == "pack"
    }


def reasons(done):
    return "\n".join(event["reason"] for event in done.of("refusal"))
