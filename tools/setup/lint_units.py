"""Print what clang-tidy must read to cover the source files that standard input lists.

The compilation database for those goes to BUILD/lint.
"""

import argparse
import json
import re
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--apart", action="store_true", help="each file, in place of its unit")
    args = parser.parse_args()
    entry_of = {}
    for entry in json.loads((args.build / "compile_commands.json").read_text()):
        unit = entry["file"]
        text = Path(unit).read_text() if "/Unity/" in unit else f'#include "{unit}"'
        for file in re.findall(r'#include "(.*)"', text):
            alone = entry | {"file": file, "command": entry["command"].replace(unit, file)}
            entry_of[Path(file).resolve()] = alone if args.apart else entry
    database = {entry["file"]: entry for entry in entry_of.values()}
    (args.build / "lint").mkdir(exist_ok=True)
    (args.build / "lint/compile_commands.json").write_text(json.dumps(list(database.values())))
    files = [Path(line).resolve() for line in sys.stdin.read().splitlines()]
    for name in sorted({str(entry_of.get(file, {"file": file})["file"]) for file in files}):
        print(name)


if __name__ == "__main__":
    main()
