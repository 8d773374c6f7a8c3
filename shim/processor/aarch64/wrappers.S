// The code between a program and a real function. A call comes to a thunk, which puts its Binding
// in x9 and jumps to the binding's entry. No function takes anything in x9 to x17. Jumps go through
// x16, as a library built with branch protection demands.
#include "processor/layout.h"

.macro FUNCTION name
  .globl \name
  .hidden \name
  .type \name, %function
\name:
.endm

// Lays out an api::Frame, but for its floats, with `below` bytes free under it.
.macro ENTER below=0
  .set depth, FRAME_STACK + \below
  sub sp, sp, #depth
  .cfi_adjust_cfa_offset depth
  stp x0, x1, [sp, #\below + FRAME_REGISTERS]
  stp x2, x3, [sp, #\below + FRAME_REGISTERS + 16]
  stp x4, x5, [sp, #\below + FRAME_REGISTERS + 32]
  stp x6, x7, [sp, #\below + FRAME_REGISTERS + 48]
  stp x9, x30, [sp, #\below + FRAME_BINDING]
  .cfi_offset x30, -8
.endm

// `how` is stp or ldp.
.macro FLOATS how, below=0
  \how d0, d1, [sp, #\below + FRAME_FLOATS]
  \how d2, d3, [sp, #\below + FRAME_FLOATS + 16]
  \how d4, d5, [sp, #\below + FRAME_FLOATS + 32]
  \how d6, d7, [sp, #\below + FRAME_FLOATS + 48]
.endm

// Puts the call in this thread's explain::LaunchRing.
.macro NOTE_LAUNCH handle
  mrs x10, tpidr_el0
  adrp x11, :gottprel:gpushim_launch_ring
  ldr x11, [x11, #:gottprel_lo12:gpushim_launch_ring]
  add x10, x10, x11
  ldr w11, [x10]
  add w11, w11, #RING_ENTRY_SIZE
  and w11, w11, #(RING_ENTRIES - 1) * RING_ENTRY_SIZE
  str w11, [x10]
  add x10, x10, x11
  stp x9, \handle, [x10, #RING_FIRST_ENTRY]
.endm

.macro LOAD_FLAG name
  adrp x10, \name
  ldrb w10, [x10, #:lo12:\name]
.endm

.macro LEAVE_AND instruction:vararg
  .cfi_remember_state
  ldr x30, [sp, #depth - 8]
  .cfi_restore x30
  add sp, sp, #depth
  .cfi_adjust_cfa_offset -depth
  \instruction
  .cfi_restore_state
.endm

  .text
  .balign THUNK_SIZE
FUNCTION gpushim_thunks
  .cfi_startproc
  .set index, 0
  .rept MOST_BINDINGS
  adrp x9, gpushim_bindings + index * BINDING_SIZE
  add x9, x9, #:lo12:gpushim_bindings + index * BINDING_SIZE
  b .Lenter_binding
  .balign THUNK_SIZE
  .set index, index + 1
  .endr
// Another thread may just have put the thunk in the caller's import table, or changed the binding.
// A jump does not order the loads on either side of it.
.Lenter_binding:
  dmb ishld
  ldar x16, [x9, #BINDING_ENTRY]
  br x16
  .cfi_endproc

// The entry of a function whose result is not a status.
FUNCTION gpushim_pass
  .cfi_startproc
  ldr x16, [x9, #BINDING_REAL]
  br x16
  .cfi_endproc

// The healthy path, once for each class of stack size: forward, and look at the status. GEMMs
// and launches enter earlier than other calls, and turn off to their handler if they may need it.
  .balign 64
FUNCTION gpushim_wrappers
  .set index, 0
  .irp words, STACK_CLASSES
  .set start, gpushim_wrappers + index * WRAPPER_SIZE
  .org start + WRAPPER_LAUNCH_OF_SECOND
  .cfi_startproc
  NOTE_LAUNCH x1
  b 3f
  .org start + WRAPPER_GEMM
  mov w11, #(FILTER_MULTIPLIER) & 0xffff  // blas::filter_slot(m, n, k)
  movk w11, #(FILTER_MULTIPLIER) >> 16, lsl #16
  madd w10, w3, w11, w4
  madd w10, w10, w11, w5
  mul w10, w10, w11
  lsr w10, w10, #32 - FILTER_BITS
  adrp x11, gpushim_gemm_filter
  add x11, x11, #:lo12:gpushim_gemm_filter
  ldrb w10, [x11, x10]
  cbz w10, 2f
  b gpushim_intercept
  .org start + WRAPPER_MATMUL
  LOAD_FLAG gpushim_watching_matmuls
  cbz w10, 2f
  ldr x10, [sp, #8 * (MATMUL_ALGORITHM_SLOT - INTEGER_REGISTERS)]
  cbz x10, 2f
  ldr x10, [x10]
  mov x11, #PLACEHOLDER_ALGORITHM
  cmp x10, x11
  b.ne 2f
  b gpushim_intercept
  .org start + WRAPPER_LAUNCH_OF_FIRST
  NOTE_LAUNCH x0
  b 3f
  .org start + WRAPPER_WATCHED
3:
  LOAD_FLAG gpushim_watching_launches
  cbnz w10, 4f
  nop
  .org start + WRAPPER_CHECK
2:
  .set copy_size, (\words + 1) / 2 * 16
  .if \words
  mov x10, sp
  .endif
  ENTER copy_size
  .set offset, 0
  .rept \words / 2
  ldp x11, x12, [x10, #offset]
  stp x11, x12, [sp, #offset]
  .set offset, offset + 16
  .endr
  .if \words % 2
  ldr x11, [x10, #offset]
  str x11, [sp, #offset]
  .endif
  ldr x16, [x9, #BINDING_REAL]
  blr x16
  cbnz w0, 1f
  LEAVE_AND ret
1:
  mov w1, w0
  add x0, sp, #copy_size
  bl gpushim_after_failure
  LEAVE_AND ret
  .cfi_adjust_cfa_offset -depth
  .cfi_restore x30
4:
  ldr x10, [x9, #BINDING_HANDLER]
  cbz x10, 2b
  b gpushim_intercept_watched
  .cfi_endproc
  .set index, index + 1
  .endr

// The entry of a function that has a handler.
FUNCTION gpushim_intercept
  .cfi_startproc
  ENTER
  FLOATS stp
  mov x0, sp
  bl gpushim_handle
  LEAVE_AND ret
  .cfi_endproc

// That of a launch, or another call about a kernel, while launches are watched. None takes a float.
FUNCTION gpushim_intercept_watched
  .cfi_startproc
  ENTER
  mov x0, sp
  bl gpushim_handle_watched
  LEAVE_AND ret
  .cfi_endproc

// An exported function, numbered in w9, has no route for this caller yet. x8 says where a large
// result goes, as that of cudaCreateChannelDesc.
FUNCTION gpushim_find_route
  .cfi_startproc
  ENTER 16
  FLOATS stp, 16
  str x8, [sp]
  mov w0, w9
  mov x1, x30
  bl gpushim_route
  mov x9, x0
  ldr x8, [sp]
  FLOATS ldp, 16
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  ldr x\n, [sp, #16 + FRAME_REGISTERS + 8 * \n]
  .endr
  LEAVE_AND b .Lenter_binding
  .cfi_endproc

// dlsym and dlvsym. A look-up that is not the shim's goes on by a jump, because the loader answers
// RTLD_NEXT and RTLD_DEFAULT by the return address.
.macro LOOK_UP name, versioned
FUNCTION gpushim_\name
  .globl \name
  .type \name, %function
\name:
  .cfi_startproc
  .if !\versioned
  mov x2, #0
  .endif
  ENTER
  mov x3, x30
  bl gpushim_look_up  // a hook::Answer in x0 and x1
  cbnz x1, 1f
  LEAVE_AND ret
1:
  mov x16, x1
  ldp x0, x1, [sp, #FRAME_REGISTERS]
  ldr x2, [sp, #FRAME_REGISTERS + 16]
  LEAVE_AND br x16
  .cfi_endproc
  .size \name, . - \name
.endm

  LOOK_UP dlsym, 0
  LOOK_UP dlvsym, 1

  .section .note.GNU-stack, "", %progbits
