#pragma once

#include "api/layout.h"

// Sizes and offsets that this folder's assembly shares with its C++.
#define MOST_BINDINGS 8192
#define BINDING_HANDLER 24
#define THUNK_SIZE 16
#define EXPORT_SIZE 64
// Each wrapper copies a fixed number of stack words.
#define STACK_CLASSES 0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24, 40
#define WRAPPER_SIZE 1024
// Where each kind of call enters a wrapper.
#define WRAPPER_LAUNCH_OF_SECOND 0
#define WRAPPER_GEMM 64
#define WRAPPER_MATMUL 112
#define WRAPPER_LAUNCH_OF_FIRST 128
#define WRAPPER_WATCHED 176
#define WRAPPER_CHECK 192

#define ROUTE_START 0
#define ROUTE_LIVE_SIZE 8
#define ROUTE_BINDING 16
#define ROUTE_ENTRY 24
#define ROUTE_NEXT 32
