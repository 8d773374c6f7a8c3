"""What tools/bench/run can measure. tests/docs/test_figures.py holds the manual to this table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    name: str
    figures: list[str]  # PAGE#HEADING, in docs/internals
    minutes: int  # of processor time, roughly, without fetching and building
    commands: str  # for bash, in the project's folder, after PLACES
    builds: str = ""
    fetches: str = ""  # groups of tools/setup/install


PLACES = """
bench=$PWD/build/tools/bench
ptxas=$deps/ptxas-12.9/bin/ptxas
nvdisasm=$deps/nvdisasm-12.9/bin/nvdisasm
libtorch=$deps/libtorch-2.10/lib/libtorch_cuda.so
llama=$deps/llama.cpp/lib/libggml-cuda.so
wheel=$deps/pytorch-pypi/lib/python3.12/site-packages
wheel_torch=$wheel/torch/lib/libtorch_cuda.so
cuobjdump=$deps/binutils/bin/cuobjdump
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
"""

SECTIONS = [
    Section(
        "healthy-path",
        ["architecture.md#the-healthy-path"],
        2,
        "python3 tools/bench/overhead.py build",
        builds="bench_calls",
    ),
    Section(
        "redirection",
        ["packs.md#a-redirected-launch"],
        1,
        """LD_PRELOAD=$PWD/build/libgpushim.so GPUSHIM_PACKS=$bench/packs GPUSHIM_TRACE=off \
             GPUSHIM_CACHE=off GPUSHIM_LOG=quiet "$bench/bench_packs" """,
        builds="bench_packs",
    ),
    Section(
        "tracing",
        ["production.md#tracing-every-call"],
        1,
        "python3 tools/bench/all_calls.py build",
        builds="bench_all_calls",
    ),
    Section(
        "whole-program",
        ["real-kernels.md#a-whole-program"],
        3,
        "python3 -B tools/bench/whole_program.py build",
        builds="simgpu sampler",
        fetches="pytorch-pypi",
    ),
    Section(
        "first-use",
        ["real-kernels.md#a-kernels-first-use"],
        5,
        '"$bench/bench_first_lift" "$wheel_torch" "$ptxas" "$deps/binutils" 300',
        builds="bench_first_lift",
        fetches="pytorch-pypi binutils",
    ),
    Section(
        "lowering-cost",
        ["lowering-results.md#time-and-memory", "lowering-results.md#machine-code"],
        10,
        '"$bench/bench_lowering" "$libtorch" "$ptxas" 50',
        builds="bench_lowering",
        fetches="libtorch-2.10",
    ),
    Section(
        "mma",
        ["lowering-results.md#kernels-with-mma"],
        10,
        '"$bench/bench_products" "$ptxas" "$nvdisasm" 50 60,61,70,75 "$libtorch" "$llama"\n'
        '"$bench/bench_products" "$ptxas" "$nvdisasm" 100 70 "$libtorch" "$llama"',
        builds="bench_products",
        fetches="libtorch-2.10 llama.cpp nvdisasm-12.9",
    ),
    Section(
        "spill",
        ["shared-memory.md#cost"],
        1,
        '"$bench/bench_spill" "$llama" "$ptxas"',
        builds="bench_spill",
        fetches="llama.cpp",
    ),
    Section(
        "gemm-kernels",
        ["cublas.md#the-kernels"],
        3,
        '"$bench/bench_gemm_kernels" "$ptxas" "$nvdisasm"',
        builds="bench_gemm_kernels",
        fetches="nvdisasm-12.9",
    ),
    Section(
        "interpreter",
        ["interpreter.md#speed"],
        1,
        """ "$bench/bench_interpreter" "$bench/interpreter_kernels.ptx" 80
        echo "lowered for sm_61:"
        build/gpushim lower "$bench/interpreter_kernels.ptx" --gpu sm_61 --driver 12.9 \
          -o "$bench/interpreter_lowered.ptx" >/dev/null
        "$bench/bench_interpreter" "$bench/interpreter_lowered.ptx" 61 tensor_cores""",
        builds="bench_interpreter",
    ),
    Section(
        "inspect",
        ["inspect.md#agreement-and-speed"],
        10,
        """python3 tools/bench/inspection.py build/gpushim "$cuobjdump" "$libtorch"
        tools/corpus/inspect""",
        fetches="binutils cuobjdump-12.9 llama.cpp libtorch-2.10 libtorch-2.5 bitsandbytes "
        "torch-wheel paddle-wheel",
    ),
    Section(
        "headers",
        ["libraries.md#the-libraries-of-cuda-13"],
        1,
        """mkdir -p "$scratch/newer" "$scratch/older"
        cp -rsn "$wheel/nvidia/cu13/include/." "$scratch/newer"
        cp -rsn "$(realpath "$deps/toolkit/include")/." "$scratch/newer" || true
        for group in nvcc-12.9 headers-12.9; do
          cp -rsn "$deps/$group/targets/x86_64-linux/include/." "$scratch/older" || true
        done
        python3 -B tools/wrapgen/compare.py --clang "$deps/clang/bin/clang" \
          "$scratch/newer" "$scratch/older" """,
        fetches="pytorch-pypi nvcc-12.9 headers-12.9 clang",
    ),
    Section("soak", ["production.md#the-soak"], 5, "tools/soak/run"),
    Section("generated", ["proof.md#generated-kernels"], 6, "tools/fuzz/kernels"),
    Section(
        "donors",
        ["packs.md#real-builds"],
        5,
        """tools/corpus/donors "$deps/libtorch-2.10-cuda13/lib/libtorch_cuda.so" "$libtorch"
        python3 -m zipfile -e "$deps"/torch-wheel/*.whl "$scratch"
        tools/corpus/donors "$libtorch" "$scratch/torch/lib/libtorch_cuda.so" """,
        fetches="binutils libtorch-2.10 libtorch-2.10-cuda13 torch-wheel",
    ),
    Section(
        "lowering",
        ["lowering-results.md#kernels-that-each-gpu-gets"],
        60,
        "tools/corpus/lowering --compile 30",
        builds="lowering_table",
        fetches="llama.cpp libtorch-2.10",
    ),
    Section(
        "lifting",
        ["lifting.md#results"],
        40,
        """tools/corpus/lifting torch-2.16 --kernels 600 --compile 100
        tools/corpus/lifting libtorch-2.10 --kernels 400 --compile 80
        tools/corpus/lifting paddle-2.6 --kernels 600 --compile 60
        tools/corpus/lifting libtorch-2.5 --source 50 --gpu 61,86 --kernels 400 --compile 100
        tools/corpus/lifting libtorch-2.5 --source 70 --gpu 120 --kernels 200 --compile 80
        tools/corpus/lifting libtorch-2.5 --source 80 --gpu 120 --kernels 400 --compile 80
        tools/corpus/lifting libtorch-2.5 --source 86 --gpu 120 --kernels 1000 --compile 150
        tools/corpus/lifting llama.cpp --source 86 --gpu 120 --kernels 300 --compile 120""",
        builds="lifting_table",
        fetches="pytorch-pypi libtorch-2.10 libtorch-2.5 paddle-wheel llama.cpp",
    ),
    Section(
        "operators",
        ["simgpu.md#pytorch"],
        180,
        "tools/corpus/operators --twice",
        builds="simgpu",
        fetches="pytorch",
    ),
    Section(
        "wheels",
        ["real-kernels.md#lifted-pytorch"],
        180,
        """tools/corpus/operators --wheel 2.16 --gpu 61
        tools/corpus/operators --wheel 2.5 --gpu 120""",
        builds="simgpu",
        fetches="pytorch pytorch-pypi pytorch-pypi-2.5",
    ),
    Section("fuzzing", ["proof.md#fuzzing"], 90, "tools/fuzz/run", fetches="clang binutils"),
    Section("mutants", ["proof.md#breaking-the-rules"], 4, "tools/fuzz/mutants"),
    Section(
        "round-trips",
        ["proof.md#the-lifter"],
        360,
        """for target in sm_52 sm_70 sm_75 sm_86; do
          tools/fuzz/lifted $target seeds
          tools/corpus/round-trips $target
        done
        tools/fuzz/lifter-bugs""",
        fetches="libtorch-2.10 binutils nvdisasm-12.9 ptxas-11.8 ptxas-12.0",
    ),
]
