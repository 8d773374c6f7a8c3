# Builds a program with no code for the GPU, and what the donor and host packs need.
#   make GPU=86 OTHER=75
GPU ?= 86
OTHER ?= 75
NVCC ?= nvcc
CUDA ?= $(dir $(shell command -v $(NVCC)))..
GPUSHIM_INCLUDE ?= ../../include

all: app donor/app.fatbin host/libfallback.so

app: app.cu elementwise.cuh
	$(NVCC) -gencode arch=compute_$(OTHER),code=sm_$(OTHER) $< -o $@

donor/app.fatbin: app.cu elementwise.cuh
	$(NVCC) -fatbin -gencode arch=compute_$(GPU),code=compute_$(GPU) $< -o $@

host/libfallback.so: host/fallback.cpp
	$(CXX) -std=c++17 -O2 -shared -fPIC -I$(GPUSHIM_INCLUDE) -I$(CUDA)/include $< -o $@ \
	  -L$(CUDA)/lib64/stubs -lcuda
