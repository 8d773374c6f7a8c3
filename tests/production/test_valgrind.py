"""A program that valgrind finds clean stays so under the shim. On simgpu."""

import shutil

import cc
import nvcc
import pytest
import shimmed
from client import kernels
from places import BUILD

# Each image lies among bytes that were never written, at the very end of its block.
PROGRAM = r"""
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
char** paths;
CUcontext context;
void* load_each(void* unused) {
  cuCtxSetCurrent(context);
  for (char** path = paths; *path; ++path) {
    FILE* file = fopen(*path, "rb");
    fseek(file, 0, SEEK_END);
    long size = ftell(file);
    char *block = malloc(5000 + size + 1), *image = block + 5000;
    rewind(file), image[fread(image, 1, size, file)] = 0, fclose(file);
    CUmodule module;
    CUfunction kernel;
    CUlibrary library;
    if (!cuModuleLoadData(&module, image) && !cuModuleGetFunction(&kernel, module, "architecture") && !cuModuleUnload(module) &&
        !cuLibraryLoadData(&library, image, 0, 0, 0, 0, 0, 0) && !cuLibraryUnload(library)) printf("loaded ");
    free(block);
  }
}
int main(int count, char** words) {
  pthread_t thread;
  pthread_attr_t small;
  cuInit(0), cuDevicePrimaryCtxRetain(&context, 0);
  paths = words + 1, load_each(0);
  pthread_attr_init(&small), pthread_attr_setstacksize(&small, 1 << 16);
  pthread_create(&thread, &small, load_each, 0), pthread_join(thread, 0);
}
"""


@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")
def test_loading_a_module_draws_no_error(tmp_path):
    ptx = tmp_path / "a.ptx"
    ptx.write_text(
        ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry architecture() { ret; }\n"
    )
    images = ptx, kernels("cubin", "-arch=sm_80"), kernels("fatbin", *nvcc.ptx_for(80))
    program = cc.program(tmp_path / "a", PROGRAM, *cc.linked_to(BUILD / "sim" / "libcuda.so.1"))
    done = shimmed.run("valgrind", "-q", "--error-exitcode=9", program, *images, sim="--gpu sm_80")
    assert (done.status, done.out, done.err) == (0, "loaded " * 6, "")
