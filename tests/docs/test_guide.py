"""Runs the examples of the users' pages on simgpu, and compares what they print.

In a page, "..." stands for any output. With UPDATE_GUIDE=1, an example that differs is rewritten with
all that it printed.
"""

import os
import re
import shlex
import shutil
import subprocess

import nvcc
import shimmed
from places import BUILD, SOURCE, fetched

# The first page builds the programs that the others run.
PAGES = sorted(
    (SOURCE / "docs").glob("*.md"), key=lambda page: (page.stem != "troubleshooting", page)
)
EXAMPLE = re.compile(r"<!-- simgpu (.*?) -->\n```console\n(.*?)```", re.S)


def compile_for_simgpu(words, folder):
    """nvcc's command line, but with simgpu's runtime and cuBLAS."""
    *flags, _, output = (word for word in words[1:] if word != "-lcublas")
    flags += [
        "-Wno-deprecated-gpu-targets",
        "-allow-unsupported-compiler",
    ]
    subprocess.run(
        [fetched("nvcc-12.9") / "bin/nvcc", *flags, "-c", "-o", "a.o"], cwd=folder, check=True
    )
    cublas = BUILD / "sim/cublas-12"
    libraries = [
        nvcc.RUNTIME / "libcudart_static.a",
        cublas / "libcublas.so",
        f"-Wl,-rpath,{cublas}",
    ]
    subprocess.run(
        ["c++", "a.o", *libraries, "-ldl", "-pthread", "-o", output], cwd=folder, check=True
    )


def transcript(machine, text, folder, programs):
    lines = []
    env = {
        "PATH": f"{BUILD}:{programs}:/bin",
        "HOME": folder,
        "GPUSHIM_TRACE": folder / "traces",
        "PYTHONDONTWRITEBYTECODE": 1,
    }
    for command in re.findall(r"^\$ (.*)", text, re.M):
        lines.append(f"$ {command}\n")
        if command.startswith("nvcc "):
            compile_for_simgpu(shlex.split(command), folder)
            continue
        done = shimmed.run(
            "sh", "-c", f"{command} 2>&1", sim=machine, preload=None, env=env, cwd=folder
        )
        lines.append(re.sub(r"(?m)^simgpu: .*\n", "", done.out).replace(f"{folder}/", ""))
    return "".join(lines)


def shows(text, output):
    pattern = ".*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n|\.\.\.", text)))
    return re.fullmatch(pattern, output, re.S) is not None


def check_examples(folder, programs, *, of_python):
    def refresh(found):
        machine, text = found.groups()
        if (" python " in text) != of_python:
            return found[0]
        output = transcript(machine, text, folder, programs)
        return found[0] if shows(text, output) else found[0].replace(text, output)

    for page in PAGES:
        text = page.read_text()
        fresh, count = EXAMPLE.subn(refresh, text)
        assert count == text.count("```console") > 0, page
        if os.environ.get("UPDATE_GUIDE"):
            page.write_text(fresh)
        else:
            assert fresh == text, page


def test_the_pages_show_what_their_commands_print(tmp_path):
    shutil.copy(SOURCE / "examples/square.cu", tmp_path)
    check_examples(tmp_path, "/usr/bin", of_python=False)


def test_the_pages_show_what_a_stock_pytorch_wheel_prints(tmp_path):
    check_examples(tmp_path, fetched("pytorch-pypi") / "bin", of_python=True)
