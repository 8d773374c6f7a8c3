"""The preload is set for a whole machine, where some programs only look for CUDA or know nothing of it."""

import cc
import pytest
import shimmed
from places import GPUSHIM

HEADERS = "#include <dlfcn.h>\n#include <stdio.h>\n"
PROBE = """__attribute__((weak)) int cudaMallocHost(void), cuInit(int);
    static int (*volatile kept)(int) = cuInit;
    __attribute__((constructor)) static void look(void) {
      printf("%d %d %d,", cudaMallocHost ? cudaMallocHost() : -1, !!kept, !!dlsym(RTLD_DEFAULT, "cuInit"));
    }"""
OPENER = """int main(int n, char** w) {
    for (int i = 1; i < n; ++i) dlopen(w[i] + 1, RTLD_LAZY | (w[i][0] == 'G' ? RTLD_GLOBAL : 0));
}"""


def both_ways(program, *arguments, **options):
    alone = shimmed.run(program, *arguments, preload=None, **options)
    done = shimmed.run(program, *arguments, **options)
    assert (done.out, done.status, done.err) == (alone.out, 0, "")
    return done.out


@pytest.fixture
def runtime(tmp_path):
    return cc.library(tmp_path / "libcudart.so.12", "int cudaMallocHost(void) { return 0; }")


@pytest.mark.parametrize("flags", ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv,-z,now,-z,relro"])
def test_a_weak_import_is_null_in_the_first_constructor_of_a_program_or_library(flags, tmp_path):
    probe = cc.library(tmp_path / "libprobe.so", HEADERS + PROBE, flags)
    source = HEADERS + PROBE + "int main() {}"
    program = cc.program(tmp_path / "a", source, "-fPIC", "-pie", flags, *cc.linked_to(probe))
    assert both_ways(program) == "-1 0 0," * 2


@pytest.mark.parametrize(("scope", "found"), [("", -1), ("L", -1), ("G", 0), ("linked", 0)])
def test_a_weak_import_of_a_later_library_sees_only_its_own_scope(scope, found, runtime, tmp_path):
    needed = cc.linked_to(runtime) if scope == "linked" else []
    probe = cc.library(tmp_path / "libprobe.so", HEADERS + PROBE, *needed)
    before = [f"{scope}{runtime}"] if len(scope) == 1 else []
    program = cc.program(tmp_path / "a", HEADERS + OPENER)
    assert both_ways(program, *before, f"L{probe}") == f"{found} 0 0,"


def test_a_weak_import_is_null_in_a_library_without_start_files(tmp_path):
    source = "__attribute__((weak)) int cuInit(int); int has_cuda(void) { return cuInit != 0; }"
    probe = cc.library(tmp_path / "libprobe.so", source, "-nostartfiles")
    main = """int main(int n, char** w) {
        printf("%d", ((int (*)(void))dlsym(dlopen(w[1], RTLD_NOW), "has_cuda"))());
    }"""
    assert both_ways(cc.program(tmp_path / "a", HEADERS + main), probe) == "0"


def call_missing(tmp_path, body):
    source = """long cudnnGetVersion(), cublasLtGetVersion(), cudnnGetMaxDeviceVersion();
        char* cudaGetErrorString();"""
    program = f"{HEADERS}{source} int main() {{ {body} }}"
    library = cc.library(tmp_path / "libuser.so", program.replace("main", "go"))
    main = (
        """int main(int n, char** w) { ((int (*)(void))dlsym(dlopen(w[1], RTLD_LAZY), "go"))(); }"""
    )
    return shimmed.run(cc.program(tmp_path / "a", HEADERS + main), library)


def test_a_function_that_no_library_has_gives_an_error_a_text_or_version_0(tmp_path):
    done = call_missing(
        tmp_path,
        """char text[8] = "junk";
        cudnnGetLastErrorString(text, sizeof text);
        printf("%d %ld %ld %ld|%s|%s", cuInit(0), cudnnGetVersion(), cublasLtGetVersion(),
               cudnnGetMaxDeviceVersion(), cudaGetErrorString(1), text);""",
    )
    assert done.out == "302 0 0 0|no CUDA library is loaded|no CUDA"
    assert done.causes == {"library-not-found"}


def test_one_that_cannot_tell_of_its_failure_ends_the_program_as_the_loader_does(tmp_path):
    done = call_missing(tmp_path, 'cublasSaxpy(); puts("done");')
    assert (done.status, done.out) == (127, "")
    assert "cublasSaxpy" in done.err


OVERFLOW = "int main(int n, char** w) { puts(w[1]); fflush(stdout); return ((volatile char*)malloc(1))[n]; }"
DEFAULTS = 'const char* __asan_default_options(void) { return "exitcode=42"; }'


@pytest.mark.parametrize("defaults_in", ["nowhere", "library", "program"])
def test_a_program_with_gccs_address_sanitizer_starts_and_finds_its_bug(defaults_in, tmp_path):
    source = HEADERS + "#include <stdlib.h>\n" + OVERFLOW + DEFAULTS * (defaults_in == "program")
    program = cc.program(tmp_path / "a", source, "-fsanitize=address")
    if defaults_in == "program":
        done = shimmed.run(GPUSHIM, "run", "--", program, "hello", preload=None)
    else:
        other = cc.library(tmp_path / "libdefaults.so", DEFAULTS * (defaults_in == "library"))
        done = shimmed.run(program, "hello", preload=f"{shimmed.SHIM} {other}")
    assert (done.out, done.status) == ("hello\n", 1 if defaults_in == "nowhere" else 42)
    assert "heap-buffer-overflow" in done.err
