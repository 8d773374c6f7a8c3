"""A small part of tools/corpus/lowering."""

import json
import os
import subprocess

from places import BUILD, DEPS, SOURCE, fetched


def lowering(*arguments):
    fetched("ptxas-12.9")
    env = os.environ | {"GPUSHIM_BUILD": str(BUILD), "GPUSHIM_DEPS": str(DEPS)}
    command = [SOURCE / "tools" / "corpus" / "lowering", *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_ptxas_takes_every_kernel_of_a_sample_of_llama_cpp():
    fetched("llama.cpp")
    done = lowering("llama.cpp", "--gpu=60,75", "--modules=6", "--compile=2", "--json")
    table = json.loads(done.stdout)["llama.cpp"]
    assert (done.returncode, table["faults"], table["refused"]) == (0, [], [])
    assert table["kernels"] > 100
    for row in (table["gpus"][gpu] for gpu in ("sm_60", "sm_75")):
        assert (row["parsed"], row["compiled"]) == (table["kernels"], 2)


def test_refusals_are_counted_and_what_ptxas_rejects_fails_the_run(tmp_path):
    (tmp_path / "odd.ptx").write_text(
        ".version 8.8\n.target sm_90\n.address_size 64\n"
        ".entry clusters() { barrier.cluster.arrive; ret; }\n"
        ".entry unheard_of() { frobnicate.b32; ret; }\n"
    )
    done = lowering(tmp_path / "odd.ptx", "--gpu=sm_60", "--parse=covering", "--compile=0")
    assert done.returncode == 1
    assert "| sm_60 | 1 | 0 | 1 | 50.00% | 0 | 0 | `barrier` 1 |" in done.stdout
    assert "ptxas rejects unheard_of for sm_60" in done.stdout
