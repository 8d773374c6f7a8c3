"""Write a compilation database for each source file, from that of a build that joins them."""

import argparse
import json
import re
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("output", type=Path, help="the folder for the new database")
    args = parser.parse_args()
    entries = {}
    for entry in json.loads((args.build / "compile_commands.json").read_text()):
        unit = entry["file"]
        joined = (
            re.findall(r'#include "(.*)"', Path(unit).read_text()) if "/Unity/" in unit else [unit]
        )
        for file in joined:
            entries[file] = entry | {"file": file, "command": entry["command"].replace(unit, file)}
    args.output.mkdir(exist_ok=True)
    (args.output / "compile_commands.json").write_text(json.dumps(list(entries.values())))


if __name__ == "__main__":
    main()
