// The code between a program and a real function. A call comes to a thunk, which puts its Binding
// in %r11 and jumps to the binding's entry. No CUDA function takes anything in %rax, %r10 or %r11.
#include "processor/layout.h"

.macro FUNCTION name
  .globl \name
  .hidden \name
  .type \name, @function
\name:
.endm

// Lays out an api::Frame, but for its floats, with `below` bytes free under it. Stores are most of
// the healthy path's cost, so there is no frame pointer.
.macro ENTER below=0
  .set depth, FRAME_SIZE + \below
  sub $depth, %rsp
  .cfi_adjust_cfa_offset depth
  .set offset, \below + FRAME_REGISTERS
  .irp register, rdi, rsi, rdx, rcx, r8, r9, r11
  mov %\register, offset(%rsp)
  .set offset, offset + 8
  .endr
.endm

.macro SAVE_FLOATS
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movq %xmm\n, FRAME_FLOATS+8*\n(%rsp)
  .endr
.endm

// Puts the call in this thread's explain::LaunchRing.
.macro NOTE_LAUNCH handle
  mov gpushim_launch_ring@gottpoff(%rip), %rax
  mov %fs:(%rax), %r10d
  add $RING_ENTRY_SIZE, %r10d
  and $((RING_ENTRIES - 1) * RING_ENTRY_SIZE), %r10d
  mov %r10d, %fs:(%rax)
  mov %r11, %fs:RING_FIRST_ENTRY(%rax,%r10)
  mov \handle, %fs:RING_FIRST_ENTRY+8(%rax,%r10)
.endm

.macro LEAVE_AND instruction:vararg
  .cfi_remember_state
  add $depth, %rsp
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
  lea gpushim_bindings+index*BINDING_SIZE(%rip), %r11
  jmp *BINDING_ENTRY(%r11)
  .balign THUNK_SIZE
  .set index, index + 1
  .endr
  .cfi_endproc

// The entry of a function whose result is not a status.
FUNCTION gpushim_pass
  .cfi_startproc
  jmp *BINDING_REAL(%r11)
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
  NOTE_LAUNCH %rsi
  jmp 3f
  .org start + WRAPPER_GEMM
  imul $(FILTER_MULTIPLIER), %ecx, %eax  // blas::filter_slot(m, n, k)
  .irp size, r8d, r9d
  add %\size, %eax
  imul $(FILTER_MULTIPLIER), %eax, %eax
  .endr
  shr $(32 - FILTER_BITS), %eax
  lea gpushim_gemm_filter(%rip), %r10
  cmpb $0, (%r10,%rax)
  je 2f
  jmp gpushim_intercept
  .org start + WRAPPER_MATMUL
  cmpb $0, gpushim_watching_matmuls(%rip)
  je 2f
  mov 8+8*(MATMUL_ALGORITHM_SLOT-INTEGER_REGISTERS)(%rsp), %rax
  test %rax, %rax
  jz 2f
  movabs $(PLACEHOLDER_ALGORITHM), %r10
  cmp %r10, (%rax)
  jne 2f
  jmp gpushim_intercept
  .org start + WRAPPER_LAUNCH_OF_FIRST
  NOTE_LAUNCH %rdi
  .balign 16
  .org start + WRAPPER_WATCHED
3:
  cmpb $0, gpushim_watching_launches(%rip)
  jne 4f
  .balign 16
2:
  .set copy_size, (\words + 1) / 2 * 16
  ENTER copy_size
  .set offset, 0
  .rept \words / 2  // half as many stores; loads of 16 bytes would stall on the caller's pushes
  movq copy_size+FRAME_STACK+offset(%rsp), %xmm8
  movhps copy_size+FRAME_STACK+offset+8(%rsp), %xmm8
  movups %xmm8, offset(%rsp)
  .set offset, offset + 16
  .endr
  .if \words % 2
  mov copy_size+FRAME_STACK+offset(%rsp), %rax
  mov %rax, offset(%rsp)
  .endif
  call *BINDING_REAL(%r11)
  test %eax, %eax
  jnz 1f
  LEAVE_AND ret
1:
  lea copy_size(%rsp), %rdi
  mov %eax, %esi
  call gpushim_after_failure
  LEAVE_AND ret
  .cfi_adjust_cfa_offset -depth
4:
  cmpq $0, BINDING_HANDLER(%r11)
  je 2b
  jmp gpushim_intercept_watched
  .cfi_endproc
  .set index, index + 1
  .endr

// The entry of a function that has a handler.
FUNCTION gpushim_intercept
  .cfi_startproc
  ENTER
  SAVE_FLOATS
  mov %rsp, %rdi
  call gpushim_handle
  LEAVE_AND ret
  .cfi_endproc

// That of a launch, or another call about a kernel, while launches are watched. None takes a float.
FUNCTION gpushim_intercept_watched
  .cfi_startproc
  ENTER
  mov %rsp, %rdi
  call gpushim_handle_watched
  LEAVE_AND ret
  .cfi_endproc

// An exported function, numbered in %r11, has no route for this caller yet.
FUNCTION gpushim_find_route
  .cfi_startproc
  ENTER
  SAVE_FLOATS
  mov %r11d, %edi
  mov FRAME_SIZE(%rsp), %rsi
  call gpushim_route
  mov %rax, %r11
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movq FRAME_FLOATS+8*\n(%rsp), %xmm\n
  .endr
  .set offset, FRAME_REGISTERS
  .irp register, rdi, rsi, rdx, rcx, r8, r9
  mov offset(%rsp), %\register
  .set offset, offset + 8
  .endr
  LEAVE_AND jmp *BINDING_ENTRY(%r11)
  .cfi_endproc

// dlsym and dlvsym. A look-up that is not the shim's goes on by a jump, because the loader answers
// RTLD_NEXT and RTLD_DEFAULT by the return address.
.macro LOOK_UP name, versioned
FUNCTION gpushim_\name
  .globl \name
  .type \name, @function
\name:
  .cfi_startproc
  endbr64
  .if !\versioned
  xor %edx, %edx
  .endif
  ENTER
  mov FRAME_SIZE(%rsp), %rcx
  call gpushim_look_up  // a hook::Answer in %rax and %rdx
  test %rdx, %rdx
  jnz 1f
  LEAVE_AND ret
1:
  mov %rdx, %r11
  mov FRAME_REGISTERS(%rsp), %rdi
  mov FRAME_REGISTERS+8(%rsp), %rsi
  mov FRAME_REGISTERS+16(%rsp), %rdx
  LEAVE_AND jmp *%r11
  .cfi_endproc
  .size \name, . - \name
.endm

  LOOK_UP dlsym, 0
  LOOK_UP dlvsym, 1

  .section .note.GNU-stack, "", @progbits
