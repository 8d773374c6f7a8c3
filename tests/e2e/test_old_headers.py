"""PTX whose header contradicts itself or its instructions."""

import subprocess

import pytest
from client import script
from places import NVCC

KERNEL = """.version {}
.target {}
.address_size 64
.visible .entry k(.param .u64 out, .param .u32 value)
{{
  .reg .b32 %r<2>;
  .reg .b64 %rd<2>;
  ld.param.u32 %r1, [value];
  {}
  ld.param.u64 %rd1, [out];
  st.u32 [%rd1], %r1;
  ret;
}}
"""
SUM_OF_BYTES = "dp4a.u32.u32 %r1, %r1, 0x01010101, 0;"
SUM_OF_LANES = "redux.sync.add.u32 %r1, %r1, 1;"


@pytest.mark.parametrize("how", ["cuModuleLoadData", "cuLibraryLoadData", "cuLinkAddData"])
@pytest.mark.parametrize(
    ("version", "target", "body", "gpu", "result"),
    [
        ("6.3", "sm_120", "", 120, 0x0102),
        ("6.3", "sm_75", SUM_OF_LANES, 86, 0x0102),
        ("7.0", "sm_52", SUM_OF_BYTES, 86, 3),
        ("9.0", "sm_52", SUM_OF_BYTES, 60, 3),
        ("9.0", "sm_120", SUM_OF_BYTES, 61, 3),
    ],
)
def test_it_is_rewritten_and_runs(version, target, body, gpu, result, how, tmp_path):
    (code := tmp_path / "k.ptx").write_text(KERNEL.format(version, target, body))
    text, sim = "print(launch(Code(*args).kernel('k'), 0x0102))", f"--gpu sm_{gpu} --driver 12.9"
    sim += " --lazy-error load" * bool(body)
    assert script(text, how, code, sim=sim, preload=None).out.startswith("failed 2")
    assert script(text, how, code, sim=sim).out == f"{result}\n"


@pytest.mark.parametrize("how", ["cuModuleLoadData", "cuLibraryLoadData", "cuLinkAddData"])
@pytest.mark.parametrize(("claimed", "inside"), [(75, "sm_90"), (90, "sm_75")])
def test_a_fat_binarys_header_yields_to_the_ptx_inside(claimed, inside, how, tmp_path):
    (ptx := tmp_path / "k.ptx").write_text(KERNEL.format("7.8", inside, SUM_OF_BYTES))
    code, entry = tmp_path / "k.fatbin", f"--image3=kind=ptx,sm={claimed},file={ptx}"
    subprocess.run([NVCC.parent / "fatbinary", "-64", f"--create={code}", entry], check=True)
    text, sim = "print(launch(Code(*args).kernel('k'), 0x0102))", "--gpu sm_75 --driver 13.0"
    assert script(text, how, code, sim=sim, preload=None).out.startswith("failed 2")
    assert script(text, how, code, sim=sim).out == "3\n"
