"""Compare the images that `gpushim inspect` counts with those that cuobjdump lists.

Every ELF file and static library in a folder or wheel goes to cuobjdump, so a file that inspect
passes over counts as a difference too. The exit status is 1 if any differs.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
DEPS = Path(os.environ.get("GPUSHIM_DEPS", Path.home() / ".cache" / "gpushim-dev"))
GROUPS = ["llama.cpp", "libtorch-2.10", "libtorch-2.5", "bitsandbytes"]
WHEEL_GROUPS = ["torch-wheel", "paddle-wheel"]
# CUDA 13's stops at the machine code for sm_35 that Paddle has.
CUOBJDUMP_GROUP = "cuobjdump-12.9"
MAGICS = (b"\x7fELF", b"!<ar", b"\x50\xed\x55\xba")

Images = Counter[tuple[str, str]]


def listed(cuobjdump: Path, path: Path) -> Images:
    done = subprocess.run([cuobjdump, "-lelf", "-lptx", path], capture_output=True, text=True)
    if "cuobjdump fatal" in done.stderr:
        sys.exit(f"{path}: {done.stderr}")
    names = re.findall(r"\.(sm_\d+[af]?)\.(cubin|ptx)$", done.stdout, re.M)
    return Counter((kind, target) for target, kind in names)


def counted(gpushim: Path, path: Path) -> dict[str, Images]:
    done = subprocess.run([gpushim, "inspect", "--json", path], capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    files: dict[str, Images] = {}
    for file in json.loads(done.stdout)["files"]:
        images = files[file["path"]] = Counter()
        for entry in file["images"]:
            for target, count in entry["targets"].items():
                # cuobjdump names machine code for a family like any other.
                name = target.removesuffix("f") if entry["kind"] == "cubin" else target
                images[entry["kind"], name] += count
    return files


def binaries(path: Path) -> Iterator[tuple[str, Path]]:
    """Each one's name as inspect gives it, and a file that holds it until the next is asked for."""
    if path.suffix == ".whl":
        with zipfile.ZipFile(path) as wheel:
            for name in wheel.namelist():
                if wheel.open(name).read(4) in MAGICS:
                    with tempfile.TemporaryDirectory() as folder:
                        yield f"{path}/{name}", Path(wheel.extract(name, folder))
        return
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file() and (file == path or not file.is_symlink()):
            with file.open("rb") as start:
                if start.read(4) in MAGICS:
                    yield str(file), file


def default_paths() -> list[Path]:
    missing = [
        group for group in (*GROUPS, *WHEEL_GROUPS, CUOBJDUMP_GROUP) if not (DEPS / group).exists()
    ]
    if missing:
        sys.exit(f"run tools/setup/install {' '.join(missing)}")
    wheels = [wheel for group in WHEEL_GROUPS for wheel in (DEPS / group).glob("*.whl")]
    return [DEPS / group for group in GROUPS] + wheels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="by default, the whole corpus")
    parser.add_argument("--gpushim", type=Path, default=SOURCE / "build" / "gpushim")
    parser.add_argument("--cuobjdump", type=Path, default=DEPS / CUOBJDUMP_GROUP / "bin/cuobjdump")
    arguments = parser.parse_args()
    files = images = differences = 0
    for path in arguments.paths or default_paths():
        ours = counted(arguments.gpushim, path)
        for name, file in binaries(path):
            theirs, mine = listed(arguments.cuobjdump, file), ours.get(name, Counter())
            files += 1
            images += theirs.total()
            if mine != theirs:
                differences += 1
                print(f"DIFFERS {name}: inspect has {mine - theirs} more, {theirs - mine} fewer")
            elif theirs:
                print(f"{theirs.total():6} images agree in {path.name}: {file.name}", flush=True)
    print(f"{files} files, {images} images, {differences} files differ")
    sys.exit(1 if differences else 0)


if __name__ == "__main__":
    main()
