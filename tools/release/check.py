"""Installs each given package or URL in a new environment, and tries it as a user would."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
OLDEST_GLIBC = (2, 17)
GLIBC = {"libc", "libm", "libdl", "libpthread", "librt", "ld-linux-x86-64", "ld-linux-aarch64"}

IDLE = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry idle() {}\n"
SOURCE_PACK = {
    "pack.json": '{"schema": 1, "kernels": [{"match": "idle", "source": "idle.cu"}]}',
    "idle.cu": 'extern "C" __global__ void idle() {}',
    "original.ptx": ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry idle() {}\n",
}

EMULATED_TESTS = [
    "tests/hook/test_ways_in.py",
    "tests/plan/methods/test_lift.py::test_lower_takes_a_cubin_or_a_fat_binary",
]

ENABLED_DEMO = """import gpushim, runpy
gpushim.enable()
assert runpy.run_path("infer.py")["main"]() == 0
assert gpushim.report().repaired > 0"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def require(holds: bool, claim: str) -> None:
    print("  ok    " if holds else "  FAILED", claim, flush=True)
    if not holds:
        sys.exit(1)


def check_needs(binary: Path) -> None:
    text = output_of("readelf", "-dVnW", binary)
    newest = max((int(a), int(b)) for a, b in re.findall(r"GLIBC_(\d+)\.(\d+)", text))
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\.so", text))
    require(needed <= GLIBC and newest <= OLDEST_GLIBC, f"{binary.name} needs glibc 2.17 alone")
    require(not re.search(r"\(R(UN)?PATH\)|ISA needed:.*x86-64-v", text), "no RPATH or later ISA")


def check_on_old_glibc(prefix: Path) -> None:
    """That loader cannot start gpushim as a command, so a copy names it as its interpreter."""
    deps = Path(os.environ["GPUSHIM_DEPS"])
    (old,) = deps.glob("release/*/sysroot/lib64")
    (prefix / "ld.so").symlink_to(old / "ld-linux-x86-64.so.2")
    usual, copy = b"/lib64/ld-linux-x86-64.so.2", prefix / "old-gpushim"
    program = (prefix / "bin/gpushim").read_bytes()
    copy.write_bytes(program.replace(usual, b"./ld.so".ljust(len(usual), b"\0"), 1))
    copy.chmod(0o700)
    library = str(prefix / "lib/libgpushim.so")

    def run(command: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
        # NVRTC needs a libstdc++, and the toolchain's suits this glibc.
        env = {"LD_LIBRARY_PATH": f"{old}:{deps}/release/lib", "LD_BIND_NOW": "1", **variables}
        return subprocess.run(
            command, cwd=prefix, env=env, input="", capture_output=True, text=True
        )

    done = run([str(copy), "doctor", "--preload-probe"], LD_PRELOAD=library, GPUSHIM_TRACE="stderr")
    require(
        done.returncode == 0 and '"event":"failure"' in done.stderr,
        "it traces a failure on glibc 2.17",
    )
    require(
        "not meant to be run" in run(["./ld.so", library]).stderr,
        "the library starts there as NVRTC's process",
    )
    (prefix / "pack").mkdir()
    for name, text in SOURCE_PACK.items():
        (prefix / "pack" / name).write_text(text)
    done = run(
        [str(copy), "pack", "check", "pack", "--against", "pack/original.ptx", "--json"],
        GPUSHIM_LIBRARIES=str(deps / "cuda-11.2/lib"),
    )
    require('"status": "replaced"' in done.stdout, "it compiles a source pack there")


def check_demo(prefix: Path, has_package: bool) -> None:
    folder = prefix / "demo"
    folder.mkdir()
    shutil.copy(SOURCE / "tools/demo/infer.py", folder)
    site = Path(sysconfig.get_path("purelib"))
    env = {
        **os.environ,
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PYTHONPATH": str(site),
        "LD_LIBRARY_PATH": str(site / "nvidia/cu13/lib"),
        "DEV": "CUDA",
        "XDG_CACHE_HOME": str(folder),
        "GPUSHIM_TRACE": str(folder),
        "GPUSHIM_CACHE": "off",
    }

    def status(*words: str) -> int:
        simulated = [str(SOURCE / "build/simgpu"), "--gpu", "sm_80", "--driver", "12.4", "--"]
        command = [*simulated, *words]
        return subprocess.run(command, cwd=folder, env=env, capture_output=True).returncode

    require(status("python", "infer.py") != 0, "the demo fails alone on simgpu")
    require(status("gpushim", "run", "--", "python", "infer.py") == 0, "gpushim run repairs it")
    require(status("gpushim", "selftest", "lower-target", "fma.rn.bf16") == 0, "selftest passes")
    if not has_package:
        return
    require(status("python", "-c", ENABLED_DEMO) == 0, "gpushim.enable() repairs it")
    require(status("python", "-m", "gpushim", "--version") == 0, "python -m gpushim runs")
    require(any(prefix.glob("lib/*/site-packages/gpushim/py.typed")), "the package is typed")


def check_lifting(prefix: Path) -> None:
    """With no other nvdisasm in reach than the one that pip has brought."""
    ptxas = Path(os.environ["GPUSHIM_DEPS"]) / "ptxas-12.9/bin/ptxas"
    cubin = prefix / "idle.cubin"
    output_of(ptxas, "-arch=sm_75", "--input-as-string", IDLE, "-o", cubin)
    command = [f"{prefix}/bin/gpushim", "lower", str(cubin), "--gpu=sm_61", "--driver=12.9"]
    require(".entry idle" in output_of("env", "-i", *command, "-o", "-"), "it lifts machine code")


def check_under_qemu(prefix: Path) -> None:
    (old,) = Path(os.environ["GPUSHIM_DEPS"]).glob("release-aarch64/*/sysroot")
    library, command = prefix / "lib/libgpushim.so", prefix / "bin/gpushim"

    def run(*words: str | Path) -> str:
        emulated = ["qemu-aarch64", "-L", old, "-E", "LD_BIND_NOW=1", *words]
        return subprocess.run(emulated, input="", capture_output=True, text=True).stderr

    traced = f"LD_PRELOAD={library},GPUSHIM_TRACE=stderr"
    require(
        '"event":"failure"' in run("-E", traced, command, "doctor", "--preload-probe"),
        "it traces a failure on glibc 2.17",
    )
    require(
        "not meant to be run" in run(old / "lib64/ld-linux-aarch64.so.1", library),
        "the library starts there as NVRTC's process",
    )
    # A build folder that has this package's binaries in place of its own.
    build = prefix / "build"
    build.mkdir()
    entries = [*(SOURCE / "build-aarch64").iterdir(), library, command]
    for name, path in {path.name: path for path in entries}.items():
        (build / name).symlink_to(path)
    tests = [sys.executable, "-B", "-m", "pytest", "-q", *EMULATED_TESTS]
    done = subprocess.run(tests, cwd=SOURCE, env={**os.environ, "GPUSHIM_BUILD": str(build)})
    require(done.returncode == 0, "it passes the tests of the ways in, and lifts machine code")


def unpack_arm_wheel(wheel: str, prefix: Path) -> None:
    """pip lays out no other processor's wheel, but says whether what it depends on exists."""
    arm = [f"--platform=manylinux{glibc}_aarch64" for glibc in ("_2_17", "2014")]
    output_of(
        prefix / "bin/pip",
        "install",
        "--dry-run",
        "--only-binary=:all:",
        *arm,
        f"--target={prefix}",
        wheel,
    )
    shutil.unpack_archive(wheel, prefix / "wheel", "zip")
    (parts,) = prefix.glob("wheel/*.data")
    shutil.copytree(parts / "data", prefix, dirs_exist_ok=True)
    Path(shutil.copy(parts / "scripts/gpushim", prefix / "bin")).chmod(0o700)


def install(package: str, prefix: Path) -> None:
    if package.endswith(".deb"):
        output_of("dpkg-deb", "--extract", package, prefix)
        shutil.copytree(prefix / "usr", prefix, dirs_exist_ok=True)
    elif package.endswith(".tar.gz"):
        output_of("tar", "-xf", package, "-C", prefix, "--strip-components=1")
    elif package.endswith("aarch64.whl"):
        unpack_arm_wheel(package, prefix)
    else:
        # As for a user, who has none of the development downloads.
        output_of("env", "-u", "GPUSHIM_DEPS", prefix / "bin/pip", "install", "-q", package)


def main() -> None:
    for package in sys.argv[1:]:
        print(package, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            prefix = Path(folder)
            output_of(sys.executable, "-m", "venv", prefix)
            install(package, prefix)
            check_needs(prefix / "bin/gpushim")
            check_needs(prefix / "lib/libgpushim.so")
            if "aarch64" in Path(package).name:
                check_under_qemu(prefix)
                continue
            check_on_old_glibc(prefix)
            from_pip = not package.endswith((".deb", ".tar.gz"))
            check_demo(prefix, has_package=from_pip)
            if from_pip:
                check_lifting(prefix)


if __name__ == "__main__":
    main()
