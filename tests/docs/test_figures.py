"""The manual's figures against the sections of tools/bench/run."""

import re
import runpy
import subprocess

from places import SOURCE

SECTIONS = runpy.run_path(SOURCE / "tools/bench/sections.py")["SECTIONS"]
PRINTED = {place for section in SECTIONS for place in section.figures}
# A time, a share, a ratio, "70 of 82", or numbers side by side in a table.
FIGURE = re.compile(
    r"\d (ns|ms|microseconds)\b|\d\.\d+ (s|times)\b|\d%|\b[\d,]*\d of (their )?\d"
    r"|\| \d[\d.,]* \| \d[\d.,]* \|"
)
# Where something looks like a figure and no section prints it, with the reason.
UNPRINTED = {
    "cublas.md#speed": "targets, which the GPU suite measures",
    "proof.md#limits": "constants, beside sizes that were looked up once",
    "real-kernels.md#the-kernels": "a list of tests",
    "repairs.md#which-code-is-lifted": "numbers of architectures",
    "repairs.md#nvidias-closed-libraries": "counted once, in libraries that are not fetched",
    "repairs.md#siblings": "counted once",
}


def headings():
    """Each page's text without its examples, by PAGE#HEADING."""
    found = {}
    for page in [SOURCE / "README.md", *(SOURCE / "docs").rglob("*.md")]:
        name = str(page.relative_to(SOURCE)).removeprefix("docs/internals/")
        parts = re.split(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
        for heading, text in zip(parts[1::2], parts[2::2], strict=True):
            anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            found[f"{name}#{anchor}"] = text
    return found


def cites_a_section(paragraph):
    links = re.findall(r"\]\((?:[\w.]+/)*([\w-]+\.md[^)]*)\)", paragraph)
    return any(link in (place, place.partition("#")[0]) for link in links for place in PRINTED)


def test_every_figure_stands_where_a_section_prints_it_or_links_there():
    loose = {
        place
        for place, text in headings().items()
        for paragraph in re.split(r"\n\n|\n- ", text)
        if FIGURE.search(paragraph) and not cites_a_section(paragraph)
    }
    assert loose - PRINTED == set(UNPRINTED), "add a row to tools/bench/sections.py"


def test_every_section_names_headings_that_have_numbers():
    texts = headings()
    assert [place for place in PRINTED if not re.search(r"\d", texts.get(place, ""))] == []


def test_every_section_runs_programs_that_exist_and_every_benchmark_has_a_section():
    commands = "\n".join(section.commands for section in SECTIONS)
    assert subprocess.run(["bash", "-n", "-c", commands]).returncode == 0
    paths = re.findall(r"(?<![/\w])tools/[\w/.-]+", commands)
    assert [path for path in paths if not (SOURCE / path).exists()] == []
    lists = [*(SOURCE / "tools/bench").glob("*.cmake"), SOURCE / "tools/bench/CMakeLists.txt"]
    programs = re.findall(r"add_executable\((\w+)", "".join(path.read_text() for path in lists))
    built = {target for section in SECTIONS for target in section.builds.split()}
    assert {target for target in built if target.startswith("bench_")} == set(programs)


def test_the_command_lists_the_sections_and_refuses_another_name():
    command = SOURCE / "tools/bench/run"
    listed = subprocess.check_output([command, "--list"], text=True)
    assert re.findall(r"(?m)^\S+", listed) == [section.name for section in SECTIONS]
    done = subprocess.run([command, "speed"], capture_output=True, text=True)
    assert done.returncode == 2 and "no section speed" in done.stderr
