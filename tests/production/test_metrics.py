"""GPUSHIM_METRICS: counters for Prometheus's textfile collector."""

import os
import re
import stat

from mocked import script

UID = os.geteuid()
INVALID = f'gpushim_failures_total{{cause="invalid-argument",expected="false",uid="{UID}"}}'
# From Prometheus's description of its text format.
LINE = re.compile(r'# HELP \w+ .+|# TYPE \w+ counter|\w+\{\w+="[^"\\]*"(,\w+="[^"\\]*")*\} \d+')


def series_in(folder):
    (path,) = folder.glob("*.prom")
    lines = path.read_text().removesuffix("\n").split("\n")
    assert all(LINE.fullmatch(line) for line in lines)
    samples = [line.split(" ") for line in lines if line[0] != "#"]
    assert len(dict(samples)) == len(samples)
    return {name: int(number) for name, number in samples}


def test_causes_and_repairs_are_counted_even_with_no_trace(tmp_path):
    script("fail(1500); load(70)", env={"GPUSHIM_METRICS": tmp_path, "GPUSHIM_TRACE": "off"})
    assert series_in(tmp_path) == {
        INVALID: 1500,
        f'gpushim_failures_total{{cause="ptx-too-new",expected="false",uid="{UID}"}}': 1,
        f'gpushim_repairs_total{{cause="ptx-too-new",method="lower-version",uid="{UID}"}}': 1,
    }


def test_many_processes_and_later_runs_add_to_one_counter(tmp_path):
    text = """
        fail()
        children = [os.fork() or (fail(5), os._exit(0)) for _ in range(16)]
        for child in children: os.wait()
    """
    for _ in range(2):
        script(text, env={"GPUSHIM_METRICS": tmp_path})
    assert series_in(tmp_path) == {INVALID: 2 * (1 + 16 * 5)}


def test_a_killed_process_leaves_all_but_a_sixteenth(tmp_path):
    script("fail(1700); die()", status=-9, env={"GPUSHIM_METRICS": tmp_path})
    assert 1600 <= series_in(tmp_path)[INVALID] <= 1700


def test_a_collector_of_another_user_can_read_the_file(tmp_path):
    folder = tmp_path / "new"
    script("os.umask(0o77); fail()", env={"GPUSHIM_METRICS": folder})
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.glob("*.prom"))]
    assert modes == [0o755, 0o644]


def test_a_damaged_file_is_replaced_and_a_link_is_not_written_through(tmp_path):
    (tmp_path / "precious").write_text("kept")
    (tmp_path / f"gpushim-{UID}.new").symlink_to("precious")
    (tmp_path / f"gpushim-{UID}.prom").write_bytes(b"\xff\0 12\ngpushim_failures_total{cau")
    script("fail()", env={"GPUSHIM_METRICS": tmp_path})
    assert (series_in(tmp_path), (tmp_path / "precious").read_text()) == ({INVALID: 1}, "kept")


def test_an_unwritable_folder_gets_one_warning():
    done = script("fail(50)", env={"GPUSHIM_METRICS": "/proc/nowhere"})
    assert sum("cannot write the metrics: /proc/nowhere" in line for line in done.messages) == 1


def test_a_healthy_program_writes_no_metrics(tmp_path):
    script("succeed(10)", env={"GPUSHIM_METRICS": tmp_path})
    assert list(tmp_path.iterdir()) == []
