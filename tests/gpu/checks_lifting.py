"""Machine code for sm_75, lifted. PyTorch's is compared with the same wheel's code for this GPU."""

import importlib.util
import json
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from checks_repairs import needs_runtime
from harness import HERE, Skipped, client, expect, run, values

# No wheel has machine code for these Jetsons, so all of it is lifted. sm_72 needs next to no
# lowering, and sm_62 needs what a GTX 1080 does.
PRETENDED = (72, 62)
LEAST_SHARE_RUN = 0.98


def lifting(sm=None):
    settings = {"GPUSHIM_LIBRARIES": str(HERE), "CUDA_FORCE_PTX_JIT": "0"}
    return settings | ({"GPUSHIM_PRETEND": f"sm_{sm}"} if sm else {})


def needs_other_gpu(sm):
    if sm is None and client("print(capability())", shim=False)[0] == "75":
        raise Skipped("this GPU runs that code")


def program(name, loading, sm):
    needs_runtime("static")
    needs_other_gpu(sm)
    output, events = run(HERE / f"lifted-{name}", CUDA_MODULE_LOADING=loading, **lifting(sm))
    expect(output, "told 75, sum 2080" if name == "tiles" else run(HERE / f"{name}-static")[0])
    assert "lift" in values(events, "method")


def needs_pytorch():
    if not all(map(importlib.util.find_spec, ("torch", "numpy"))):
        raise Skipped("PyTorch or NumPy is not installed")
    script = "import torch; print(int(torch.ones(2, device='cuda').sum()))"
    if (output := run(sys.executable, "-c", script, shim=False)[0]) != "2":
        raise Skipped(f"PyTorch does not run here: {output.splitlines()[-1]}")


def outcomes_of_samples(file, only, **options):
    """Starts the worker again after each case that ends it."""
    command = (HERE / "operator_samples.py", file, "--seed=1", f"--only={only}", "--seconds=600")
    file.touch()
    methods, before, lines = set(), None, []
    while lines != before:
        output, events = run(sys.executable, "-B", *command, PYTHONHASHSEED="1", **options)
        methods |= values(events, "method")
        before, lines = lines, file.read_text().splitlines()
    assert lines, output
    return {one["case"]: one for one in map(json.loads, lines)}, methods


def pytorch_samples(sm, only=""):
    """Each case that matches the CPU with native code must match it with lifted code."""
    needs_pytorch()
    with tempfile.TemporaryDirectory() as folder:
        # PyTorch would share what it compiles with the user's other runs.
        apart = {"PYTORCH_KERNEL_CACHE_PATH": folder}
        native, _ = outcomes_of_samples(Path(folder, "native"), only, shim=False, **apart)
        settings = lifting(sm) | apart
        lifted, methods = outcomes_of_samples(Path(folder, "lifted"), only, **settings)
    assert "lift" in methods, "nothing was lifted"
    counted = [case for case in native if native[case]["outcome"] == "right"]
    expect([case for case in counted if lifted[case]["outcome"] == "differs"], [])
    missing = [case for case in counted if lifted[case]["outcome"] != "right"]
    assert len(missing) < (1 - LEAST_SHARE_RUN) * len(counted), f"these do not run: {missing}"
    alike = sum(lifted[case].get("bits") == native[case]["bits"] for case in counted)
    return (
        f"{len(counted) - len(missing)} of {len(counted)} are right, {alike} with the same bits; "
        f"not run: {', '.join(missing) or 'none'}"
    )


def pytorch_speed(sm, side=4096, repeats=50):
    needs_pytorch()
    command = (sys.executable, "-B", HERE / "timed_operators.py", side, repeats)
    with tempfile.TemporaryDirectory() as folder:
        native = Path(folder, "native")
        expect(run(*command, native, shim=False)[0], "{}")
        output, events = run(*command, Path(folder, "lifted"), native, **lifting(sm))
    assert output.startswith("{") and "lift" in values(events, "method"), output
    found = json.loads(output)
    expect([name for name, (agrees, _) in found.items() if not agrees], [])
    each = ", ".join(f"{name} {ratio:.2f}" for name, (_, ratio) in found.items())
    median = statistics.median(ratio for _, ratio in found.values())
    return f"{median:.2f} times the native time at the median ({each})"


def checks():
    for name in ("tiles", "cub"):
        for loading, sm in (("LAZY", None), ("EAGER", None), ("LAZY", 62)):
            yield partial(program, name, loading, sm)
    yield from (
        partial(check, sm) for check in (pytorch_speed, pytorch_samples) for sm in PRETENDED
    )
