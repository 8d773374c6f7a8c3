"""Runs the kernel `answer` of an image with PyCUDA."""

import sys

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import driver

answer = np.zeros(1, np.int32)
function = driver.module_from_file(sys.argv[1]).get_function("answer")
function(driver.Out(answer), block=(1, 1, 1))
print(answer[0])
