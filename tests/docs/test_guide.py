"""Runs the commands of docs/errors.md on simgpu, and compares what they print.

With UPDATE_GUIDE=1 it writes their output into the page instead.
"""

import os
import re
import shlex
import shutil
import subprocess

import nvcc
import shimmed
from places import BUILD, SOURCE, fetched

GUIDE = SOURCE / "docs/errors.md"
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


def transcript(machine, text, folder):
    lines = []
    env = {"PATH": f"{BUILD}:/usr/bin:/bin", "HOME": folder, "GPUSHIM_TRACE": folder / "traces"}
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


def test_the_guide_shows_what_its_commands_print(tmp_path):
    shutil.copy(SOURCE / "examples/square.cu", tmp_path)
    page = GUIDE.read_text()
    fresh, count = EXAMPLE.subn(
        lambda found: (
            f"<!-- simgpu {found[1]} -->\n```console\n{transcript(*found.groups(), tmp_path)}```"
        ),
        page,
    )
    if os.environ.get("UPDATE_GUIDE"):
        GUIDE.write_text(fresh)
    assert count == page.count("```console") > 0
    assert fresh == page
