"""Lower every kernel of real libraries for each GPU, and have ptxas 12.9 judge the result.

Needs a build with its tests. The libraries are fetched if they are missing.
Exits with 1 if ptxas rejects anything. docs/internals/lowering-results.md has the figures.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUSHIM_BUILD", SOURCE / "build"))
DEPS = Path(os.environ.get("GPUSHIM_DEPS", Path.home() / ".cache" / "gpushim-dev"))
PROGRAM = BUILD / "tools" / "corpus" / "lowering_table"
LIBRARIES = {
    "llama.cpp": "lib/libggml-cuda.so",
    "libtorch-2.10": "lib/libtorch_cuda.so",
    "libtorch-2.5": "lib/libtorch_cuda.so",
}


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def gpus(text: str) -> list[int]:
    return [count(word.lower().removeprefix("sm_")) for word in text.split(",")]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/corpus/lowering", description=__doc__)
    add = parser.add_argument
    add(
        "libraries",
        nargs="*",
        default=["llama.cpp", "libtorch-2.10"],
        help=f"files, or any of {', '.join(LIBRARIES)} (default: the first two)",
    )
    add("--gpu", type=gpus, default="60,61,70,75,80,86,90", help="default: %(default)s")
    add(
        "--parse",
        choices=["all", "covering"],
        default="all",
        help="every kernel (default), or enough of them to hold every distinct opcode",
    )
    add("--compile", type=count, default=100, help="kernels to compile (default: %(default)s)")
    add("--modules", type=count, default=sys.maxsize, help="take only a sample of the modules")
    add("--seed", type=count, default=1, help="of both samples (default: %(default)s)")
    add("--jobs", type=count, default=0, help="threads (default: one for each processor)")
    add("--json", action="store_true", help="print JSON, with each refused kernel's name")
    return parser.parse_args()


def run(*command: Path | str) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        print(f"{command[0]} ended with status {done.returncode}", file=sys.stderr)
        sys.exit(2)
    return done.stdout


def fetched(group: str) -> Path:
    if not (DEPS / group / ".fetched").exists():
        run(SOURCE / "tools" / "setup" / "install", group)
    return DEPS / group


def measure(library: str, args: argparse.Namespace) -> Any:
    order = {name: getattr(args, name) for name in ("parse", "compile", "modules", "seed", "jobs")}
    path = fetched(library) / LIBRARIES[library] if library in LIBRARIES else library
    order |= {"library": str(path), "ptxas": f"{fetched('ptxas-12.9')}/bin/ptxas", "gpus": args.gpu}
    return json.loads(run(PROGRAM, json.dumps(order)))


def show(library: str, table: Any, targets: list[int]) -> None:
    print(
        f"\n{library}: {table['modules']} modules, {table.get('kernels', 0):,} kernels,"
        f" {table.get('bytes', 0) / 1e6:,.0f} MB of PTX, {table['opcodes']} distinct opcodes\n"
    )
    print("| GPU | Kept | Stubs | Refused | Share kept | Parsed | Compiled | Refused for |")
    print("|---|---|---|---|---|---|---|---|")
    for sm in targets:
        row = Counter(table.get("gpus", {}).get(f"sm_{sm}", {}))
        share = row["kept"] / max(row["kept"] + row["refused"], 1)
        blamed = Counter(
            kernel["instruction"].lstrip(".").split(".")[0]
            for kernel in table["refused"]
            if kernel["sm"] == sm
        )
        print(
            f"| sm_{sm} | {row['kept']:,} | {row['stubs']:,} | {row['refused']:,} | {share:.2%} "
            f"| {row['parsed']:,} | {row['compiled']:,} |",
            ", ".join(f"`{word}` {number}" for word, number in blamed.most_common()),
            "|",
        )
    for fault in table["faults"]:
        print(f"\nptxas rejects {fault['first_kernel']} for sm_{fault['sm']}:\n{fault['log']}")
    sys.stdout.flush()


def main() -> int:
    args = arguments()
    if not PROGRAM.exists():
        run("cmake", "--build", BUILD, "--target", PROGRAM.name)
    tables = {}
    for library in args.libraries:
        tables[library] = measure(library, args)
        if not args.json:
            show(library, tables[library], args.gpu)
    if args.json:
        print(json.dumps(tables, indent=2))
    return 1 if any(table["faults"] for table in tables.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
