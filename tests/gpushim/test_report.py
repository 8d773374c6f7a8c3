import json

import nvcc
import pytest
import shimmed
from client import PROGRAMS, kernels, script
from places import GPUSHIM


def report(*words, **options):
    return shimmed.run(GPUSHIM, "report", *words, preload=None, **options)


def fail(folder):
    program = nvcc.program(PROGRAMS / "mistakes.cu", *nvcc.cubin_for(90), runtime="shared")
    shimmed.run(program, "none", sim="--gpu sm_80", env={"GPUSHIM_TRACE": folder})
    return max(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns)


def repair(folder):
    text = "[Code('cuModuleLoad', args[0]) for _ in range(3)]"
    script(
        text, kernels("ptx", *nvcc.ptx_for(80)), sim="--driver 12.2", env={"GPUSHIM_TRACE": folder}
    )


def test_the_root_cause_comes_first_and_echoes_are_folded_into_it(tmp_path):
    repair(tmp_path)
    fail(tmp_path)
    done = report(tmp_path)
    words = " ".join(done.out.split())
    assert done.status == 1
    assert (
        words.index("no-code-for-gpu")
        < words.index("came up again at")
        < words.index("ptx-too-new")
    )
    assert "1 failed, 0 refused, 3 repaired" in words
    assert max(len(line) for line in done.out.splitlines() if "/" not in line) <= 80


def test_with_no_path_it_explains_the_latest_run(tmp_path):
    fail(tmp_path)
    repair(tmp_path)
    done = report("--json", env={"GPUSHIM_TRACE": tmp_path})
    (problem,) = json.loads(done.out)["problems"]
    assert (done.status, problem["count"], problem["methods"]) == (0, 3, ["lower-version"])


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        (lambda data: data[:-20], 1),
        (lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"), 0),
        (lambda data: data + b'{"schema": 1, "event": "failure", "id": []}\n' + b"[" * 100000, 2),
    ],
    ids=["cut off", "from windows", "damaged"],
)
def test_a_trace_that_is_not_clean_is_still_read(change, broken, tmp_path):
    path = tmp_path / "my trace.jsonl"
    path.write_bytes(change(fail(tmp_path).read_bytes()))
    found = json.loads(report(path, "--json").out)
    assert (found["problems"][0]["cause"], found["broken_lines"]) == ("no-code-for-gpu", broken)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        ("hello\n", "not a gpushim trace"),
        ('{"schema": 2}', "newer gpushim"),
    ],
)
def test_unreadable_input_is_named(content, words, tmp_path):
    if content:
        (tmp_path / "t").write_text(content)
    done = report(tmp_path / "t")
    assert done.status == 2 and words in done.err


def test_no_trace_is_not_an_error():
    done = report()
    assert done.status == 0 and "There is no trace" in done.out


def test_the_first_released_format_is_read_whole():
    done = report(PROGRAMS.parents[1] / "gpushim" / "schema-1.jsonl", "--json")
    found = json.loads(done.out)
    assert [problem["cause"] for problem in found["problems"]] == [
        "ptx-target-too-high",
        "invalid-argument",
    ]
    assert (found["failed"], found["repaired"], found["expected"], found["broken_lines"]) == (
        3,
        1,
        1,
        0,
    )
    assert [refusal["kernel"] for refusal in found["refusals"]] == ["needs_clusters"]
