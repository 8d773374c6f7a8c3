"""Print the figures that the manual holds. Times want a quiet machine.

Each section fetches and builds what it needs. With no argument, the sections that take minutes
run, and those that take longer are named. sections.py has the table.
"""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from sections import PLACES, SECTIONS, Section

ROOT = Path(__file__).resolve().parents[2]
LONGEST_BY_DEFAULT = 15  # minutes


def time_words(minutes: int) -> str:
    return f"{minutes} min" if minutes < 120 else f"{round(minutes / 60)} h"


def print_list(sections: list[Section]) -> None:
    for section in sections:
        print(f"{section.name:15}{time_words(section.minutes):>7}  {' '.join(section.figures)}")
        if section.fetches:
            print(f"{'':24}fetches {section.fetches}")


def run(section: Section) -> bool:
    print(f"\n== {section.name}: about {time_words(section.minutes)} of processor time")
    for place in section.figures:
        print(f"   docs/internals/{place}")
    sys.stdout.flush()
    script = f"""{PLACES}
        tools/setup/install {section.fetches}
        tools/setup/build gpushim {section.builds} >/dev/null
        {section.commands}"""
    deps = os.environ.get("GPUSHIM_DEPS") or str(Path.home() / ".cache/gpushim-dev")
    command = ["bash", "-euo", "pipefail", "-c", script]
    return subprocess.run(command, cwd=ROOT, env=os.environ | {"deps": deps}).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SECTION")
    parser.add_argument("--all", action="store_true", help="run the long sections too")
    parser.add_argument(
        "--list", action="store_true", help="print each one's time, pages and downloads instead"
    )
    given = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    for name in set(given.names) - {section.name for section in SECTIONS}:
        parser.error(f"there is no section {name}; --list names them")
    chosen = [one for one in SECTIONS if one.name in given.names] or SECTIONS
    if given.list:
        return print_list(chosen)
    takes_long = given.all or given.names
    left_out = [one for one in chosen if one.minutes > LONGEST_BY_DEFAULT and not takes_long]
    failed = [one.name for one in chosen if one not in left_out and not run(one)]
    if left_out:
        print("\nThese take longer. Name them, or use --all:")
        print_list(left_out)
    if failed:
        sys.exit(f"\nFailed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
