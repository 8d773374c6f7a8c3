#pragma once

// Offsets that the assembly shares with Binding and Frame, which assert them.
#define BINDING_ENTRY 0
#define BINDING_REAL 8
#define BINDING_STACK_WORDS 16
#define BINDING_SIZE 48

#define FRAME_FLOATS 0
#define FRAME_REGISTERS 64
#define FRAME_BINDING 112
#define FRAME_SIZE 120
#define FRAME_STACK 128
