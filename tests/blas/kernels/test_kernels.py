"""NVIDIA's compilers judge the GEMM kernels' PTX. No GPU is needed."""

import re
import subprocess

import pytest
from places import BUILD, NVCC, fetched

# One GPU for each of ptxas's instruction sets, and the newer compiler on those that it still has.
TARGETS = [("12.9", sm) for sm in (50, 60, 70, 75, 86, 90, 120)]
TARGETS += [("toolkit", sm) for sm in (75, 80, 100, 120)]
REGISTER_FILE = 65536


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    """Every kernel in one file, each named after its variant."""
    folder = tmp_path_factory.mktemp("kernels")
    subprocess.run([BUILD / "tests/blas/kernels/write_kernels", folder], check=True)
    header, entries = "", []
    for path in sorted(folder.iterdir()):
        header, body = re.split(r"\.visible \.entry \w+", path.read_text())
        entries.append(f".visible .entry {path.stem}{body}")
    (folder / "all.ptx").write_text(header + "".join(entries))
    return folder / "all.ptx", len(entries)


@pytest.mark.parametrize(("release", "sm"), TARGETS)
def test_kernels_compile_without_spills_and_two_blocks_fit(module, release, sm):
    path, count = module
    folder = NVCC.parent if release == "toolkit" else fetched(f"ptxas-{release}") / "bin"
    command = [folder / "ptxas", f"-arch=sm_{sm}", "-v", path, "-o", path.with_suffix(".cubin")]
    done = subprocess.run(command, capture_output=True, text=True)
    if "is not defined for option" in done.stderr:
        pytest.skip(f"the toolkit's ptxas predates sm_{sm}")
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr.replace("warning : Support for offline", "")
    pattern = r"for (\w+)\n +(\d+) bytes stack frame, (\d+) bytes spill.*\n.*Used (\d+) registers"
    kernels = re.findall(pattern, done.stderr)
    assert len(kernels) == count
    assert [name for name, stack, spills, _ in kernels if int(stack) or int(spills)] == []
    assert all(
        2 * 256 * int(used) <= REGISTER_FILE for name, *_, used in kernels if "large" in name
    )
