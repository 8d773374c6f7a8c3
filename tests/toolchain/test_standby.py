"""The nvdisasm that is started ahead of a kernel, with NVIDIA's behind a script that logs its runs."""

import os
import time
from pathlib import Path

import pytest
from client import script
from machine_code import assemble, kernel
from places import fetched

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="no processor is spare")

ANSWERS = ["0", "1", "2", "3"]
START = """
import os, signal, time
code = Code('cuModuleLoad', args[0])
def use(*numbers):
    for n in numbers:
        print(launch(code.kernel(f'add_{n}')), flush=True)
def sockets():
    links = {int(n): os.path.realpath(f'/proc/self/fd/{n}') for n in os.listdir('/proc/self/fd')}
    return [n for n, link in links.items() if n > 2 and 'socket:' in link]
def helper():
    return int(open(args[1]).read().splitlines()[-1].split()[1])
"""


@pytest.fixture(scope="module")
def adders(tmp_path_factory):
    text = "".join(kernel(f"add_{n}", f"add.s32 r, r, {n};") for n in ANSWERS)
    path = tmp_path_factory.mktemp("standby") / "adders.cubin"
    return assemble(fetched("ptxas-12.9") / "bin" / "ptxas", path, 75, text)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Lifting:
    def __init__(self, cubin, folder):
        self.cubin, self.folder = cubin, folder

    def run(self, text, on_standby='exec "$real" "$@"', **env):
        """Also checks that nothing which was started outlives the program for long."""
        log, tool = self.folder / "runs", self.folder / "nvdisasm"
        log.write_text("")
        tool.write_text(
            f'#!/bin/sh\nreal="{fetched("binutils")}/bin/nvdisasm"\necho $$ $PPID "$3" >> "{log}"\n'
            f'[ "$3" = /proc/self/fd/0 ] && exec "$real" "$@"\n{on_standby}\n'
        )
        tool.chmod(0o700)
        env["GPUSHIM_LIBRARIES"] = self.folder
        done = script(START + text, self.cubin, log, sim="--gpu sm_61 --driver 12.9", env=env)
        runs = [line.split() for line in log.read_text().splitlines()]
        self.plain = sum(path == "/proc/self/fd/0" for _, _, path in runs)
        self.early = len(runs) - self.plain
        deadline = time.monotonic() + 20
        while any(is_alive(pid) for run in runs for pid in run[:2]):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return done


@pytest.fixture
def lifting(adders, tmp_path):
    return Lifting(adders, tmp_path)


def test_each_kernel_after_the_first_finds_one_started_and_few_are_wasted(lifting):
    assert lifting.run("use(0, 1, 2, 3)").out.split() == ANSWERS
    assert lifting.plain == 1 and 3 <= lifting.early <= 6


def test_it_lifts_the_same_code_as_a_plain_run(lifting, tmp_path):
    alone = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    entries = []
    for name, first in (("spare", ""), ("alone", alone)):
        lifting.run(first + "use(0, 1)", GPUSHIM_CACHE=tmp_path / name)
        assert (lifting.early > 0) == (name == "spare")
        entries.append({one.name: one.read_bytes() for one in (tmp_path / name).glob("kernels/*")})
    assert entries[0] == entries[1] and len(entries[0]) > 2


def test_none_is_started_for_one_kernel_or_with_a_warm_cache(lifting, tmp_path):
    for text, runs in (("use(0)", 1), ("use(1)", 1), ("use(0, 1)", 0)):
        assert lifting.run(text, GPUSHIM_CACHE=tmp_path / "cache").status == 0
        assert (lifting.plain, lifting.early) == (runs, 0)


def test_the_program_has_no_child_to_wait_for(lifting):
    done = lifting.run(
        "use(0, 1)\ntry: os.waitpid(-1, os.WNOHANG)\nexcept ChildProcessError: use(2)"
    )
    assert done.out.split() == ["0", "1", "2"] and lifting.early > 0


def test_nothing_outlives_a_program_that_ends_abruptly(lifting):
    assert lifting.run("use(0, 1); os._exit(0)").out.split() == ["0", "1"]
    assert lifting.early > 0


@pytest.mark.parametrize(
    "mishap",
    [
        "os.kill(helper(), signal.SIGKILL); time.sleep(0.2)",
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.close(*sockets())",
        "os.fork() or os._exit(0); os.wait()",
    ],
)
def test_lifting_goes_on_after(mishap, lifting):
    assert lifting.run(f"use(0, 1); {mishap}; use(2, 3)").out.split() == ANSWERS
    assert lifting.plain <= 2


def test_a_socket_of_the_programs_that_took_its_number_is_left_alone(lifting):
    text = """
import socket
use(0, 1)
(number,) = sockets()
near, far = socket.socketpair()
os.dup2(near.fileno(), number)
use(2, 3)
os.write(number, b'mine')
print(far.recv(100))
"""
    assert lifting.run(text).out.split() == [*ANSWERS, "b'mine'"]


@pytest.mark.parametrize(
    "fault",
    [
        'cat "$3" > "$0.copy"; exec "$real" "$1" "$2" "$0.copy"',
        '"$real" "$@" | head -n 6',
        "exit 1",
    ],
    ids=["reads once", "cut short", "fails"],
)
def test_one_that_does_not_list_the_whole_kernel_is_given_up(fault, lifting):
    assert lifting.run("use(0, 1, 2, 3)", fault).out.split() == ANSWERS
    assert lifting.plain == 4 and lifting.early <= 8
