#pragma once

#include "api/layout.h"

// Sizes and offsets that this folder's assembly shares with its C++.
#define MOST_BINDINGS 8192
#define THUNK_SIZE 16
#define EXPORT_SIZE 64
// Each wrapper copies a fixed number of stack words; these are all even, to keep the stack aligned.
#define STACK_CLASSES 2, 6, 10, 14, 18, 24, 40
#define WRAPPER_SIZE 512

#define ROUTE_START 0
#define ROUTE_LIVE_SIZE 8
#define ROUTE_BINDING 16
#define ROUTE_NEXT 24
