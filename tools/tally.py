"""Count the last run's test cases, and list the skips. CTest counts a pytest file as one."""

import argparse
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build
    outcomes: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    reports = set(build.glob("reports/*.xml"))
    for report in (build / "ctest.xml", *reports):
        for case in ElementTree.parse(report).iter("testcase"):
            skipped = case.find("skipped")
            failed = case.find("failure") is not None or case.find("error") is not None
            if (build / "reports" / f"{case.get('name', '').replace('/', '.')}.xml") in reports:
                continue
            outcomes["failed" if failed else "passed" if skipped is None else "skipped"] += 1
            if skipped is not None:
                printed = (case.findtext("system-out") or "").partition(": Skipped\n")[2]
                reasons[printed.partition("\n")[0] or skipped.get("message", "")] += 1
    for reason, count in sorted(reasons.items()):
        print(f"skipped {count}: {reason}")
    print(", ".join(f"{outcomes[word]} {word}" for word in ("passed", "failed", "skipped")))


if __name__ == "__main__":
    main()
