"""Print how many of the kernels that two builds both have `gpushim pack check` matches.

Which kernels a build has comes from NVIDIA's cuobjdump, and two are the same if GNU c++filt gives
them the same name. Neither shares code with gpushim's matcher.
"""

import argparse
import json
import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEPS = Path(os.environ.get("GPUSHIM_DEPS", Path.home() / ".cache" / "gpushim-dev"))
# Two builds may differ in a hash, or in CUB's version and architectures, and mean one kernel.
BUILD_MARKS = re.compile(r"(_INTERNAL_|CUB_\d|THRUST_\d)\w*::")


def plain_names(mangled: list[str]) -> list[str]:
    command = ["c++filt", "--no-recurse-limit"]
    text = subprocess.check_output(command, input="\n".join(mangled), text=True)
    return BUILD_MARKS.sub("", text).splitlines()


def kernels_in(library: Path, architecture: str) -> set[str]:
    cuobjdump = DEPS / "binutils" / "bin" / "cuobjdump"
    command = [str(cuobjdump), "--dump-elf-symbols", "-arch", architecture, str(library)]
    text = subprocess.check_output(command, text=True)
    return set(plain_names(sorted(set(re.findall(r"STO_ENTRY\s+(\S+)", text)))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("donor", type=Path)
    parser.add_argument("original", type=Path)
    parser.add_argument("--arch", default="sm_90", help="one that the donor has machine code for")
    parser.add_argument("--gpushim", type=Path, default=ROOT / "build" / "gpushim")
    options = parser.parse_args()

    start = time.monotonic()
    command = [options.gpushim, "pack", "check", options.donor, "--against", options.original]
    done = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(done.returncode)
    print(f"pack check took {time.monotonic() - start:.0f} s")
    kernels = json.loads(done.stdout)["kernels"]
    donors = kernels_in(options.donor, options.arch)

    rest: Counter[str] = Counter()
    print(f"{'':16}{'original':>10}{'in both':>10}{'matched':>10}{'replaced':>10}")
    named = list(zip(kernels, plain_names([kernel["name"] for kernel in kernels]), strict=True))
    for group, title in (("other", "others"), ("cub", "CUB and Thrust")):
        own = [(kernel, name) for kernel, name in named if kernel["group"] == group]
        both = [kernel for kernel, name in own if name in donors]
        left = [kernel for kernel in both if kernel["status"] != "replaced"]
        matched = sum(kernel["status"] != "missing" for kernel in both)
        print(f"{title:16}{len(own):10}{len(both):10}{matched:10}{len(both) - len(left):10}")
        for kernel in left:
            reason = re.sub(r"^\S+: |: in bytes.*", "", kernel.get("reason", "no name matches"))
            rest[f"{title}, {reason}: {kernel['demangled'].split('<')[0][:90]}"] += 1
    for words, count in rest.most_common():
        print(f"{count:6} {words}")


if __name__ == "__main__":
    main()
