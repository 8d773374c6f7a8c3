#pragma once

// Sizes and offsets that the assembly shares with the C++, which asserts them.

// api::Binding
#define BINDING_ENTRY 0
#define BINDING_REAL 8
#define BINDING_STACK_WORDS 16
#define BINDING_HANDLER 24
#define BINDING_SIZE 48
#define MOST_BINDINGS 8192

// api::Frame. FRAME_SIZE leaves out the return address, which comes last.
#ifdef __aarch64__
#define INTEGER_REGISTERS 8
#else
#define INTEGER_REGISTERS 6
#endif
#define FRAME_FLOATS 0
#define FRAME_REGISTERS 64
#define FRAME_BINDING (FRAME_REGISTERS + 8 * INTEGER_REGISTERS)
#define FRAME_SIZE (FRAME_BINDING + 8)
#define FRAME_STACK (FRAME_BINDING + 16)

// hook::Route
#define ROUTE_START 0
#define ROUTE_LIVE_SIZE 8
#define ROUTE_BINDING 16
#define ROUTE_ENTRY 24
#define ROUTE_NEXT 32

// explain::LaunchRing: the byte offset of the newest entry, then the entries, each a binding and a
// handle.
#define RING_ENTRIES 8
#define RING_ENTRY_SIZE 16
#define RING_FIRST_ENTRY 8

// The filter of refused sizes: see blas::filter_slot().
#define FILTER_BITS 14
#define FILTER_MULTIPLIER 0x61c88647

// The first word of the algorithm that stands for the fallbacks, and cublasLtMatmul's slot for it.
#define PLACEHOLDER_ALGORITHM 0x7fffffff7fffffff
#define MATMUL_ALGORITHM_SLOT 12

#define THUNK_SIZE 16
#define EXPORT_SIZE 64
// Each wrapper copies a fixed number of stack words.
#define STACK_CLASSES 0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24, 40
#define WRAPPER_SIZE 1024
// Where each kind of call enters a wrapper.
#define WRAPPER_LAUNCH_OF_SECOND 0
#define WRAPPER_GEMM 64
#define WRAPPER_MATMUL 128
#define WRAPPER_LAUNCH_OF_FIRST 192
#define WRAPPER_WATCHED 240
#define WRAPPER_CHECK 256
