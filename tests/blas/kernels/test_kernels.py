"""NVIDIA's compilers judge the GEMM kernels' PTX. No GPU is needed."""

import re
import subprocess

import pytest
from places import BUILD, NVCC, fetched

# One GPU for each of ptxas's instruction sets, and the newer compiler on those that it still has.
TARGETS = [("12.9", sm) for sm in (50, 60, 61, 70, 75, 86, 90, 120)]
TARGETS += [("toolkit", sm) for sm in (75, 80, 100, 120)]
REGISTER_FILE = 65536


def module(folder, sm):
    """The GPU's kernels in one file, each named after its variant."""
    subprocess.run([BUILD / "tests/blas/kernels/write_kernels", folder, str(sm)], check=True)
    paths = sorted(folder.iterdir())
    # Only the large tiles are short of registers, so the other kernels take turns.
    paths = [path for i, path in enumerate(paths) if "large" in path.name or (i + sm) % 7 == 0]
    texts = [re.split(r"\.visible \.entry \w+", path.read_text()) for path in paths]
    entries = {body: path.stem for path, (_, body) in zip(paths, texts, strict=True)}
    newest = max(header for header, _ in texts)
    text = newest + "".join(f".visible .entry {name}{body}" for body, name in entries.items())
    assert not re.search(r"\b(atom|red)\.", text), "sums would come in another order each run"
    (folder / "all.ptx").write_text(text)
    return folder / "all.ptx", len(entries)


@pytest.mark.parametrize(("release", "sm"), TARGETS)
def test_kernels_compile_without_spills_and_two_blocks_fit(tmp_path, release, sm):
    path, count = module(tmp_path, sm)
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
