// The code between a program and a real function. A call comes to a thunk, which puts its Binding
// in %r11 and jumps to the binding's entry. No CUDA function takes anything in %rax, %r10 or %r11.
#include "hook/layout.h"

.macro FUNCTION name
  .globl \name
  .hidden \name
  .type \name, @function
\name:
.endm

// Lays out an api::Frame, but for its floats.
.macro ENTER
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  sub $FRAME_SIZE, %rsp
  .set offset, FRAME_REGISTERS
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

.macro LEAVE_AND instruction:vararg
  .cfi_remember_state
  leave
  .cfi_def_cfa %rsp, 8
  .cfi_restore %rbp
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

// The healthy path, once for each class of stack size: forward, and look at the status. Launches
// enter 16 bytes earlier than other calls, and turn off to their handler if any kernel needs it.
  .balign 64
FUNCTION gpushim_wrappers
  .set index, 0
  .irp words, STACK_CLASSES
  .org gpushim_wrappers + index * WRAPPER_SIZE
  .cfi_startproc
  cmpb $0, gpushim_watching_launches(%rip)
  jne gpushim_intercept
  .balign 16
  ENTER
  .set offset, 8 + 8 * \words
  .rept \words
  push offset(%rbp)
  .set offset, offset - 8
  .endr
  call *BINDING_REAL(%r11)
  test %eax, %eax
  jnz 1f
  LEAVE_AND ret
1:
  lea -FRAME_SIZE(%rbp), %rdi
  mov %eax, %esi
  call gpushim_after_failure
  LEAVE_AND ret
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

// An exported function, numbered in %r11, has no route for this caller yet.
FUNCTION gpushim_find_route
  .cfi_startproc
  ENTER
  SAVE_FLOATS
  mov %r11d, %edi
  mov 8(%rbp), %rsi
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
  .globl \name
  .type \name, @function
\name:
  .cfi_startproc
  endbr64
  .if !\versioned
  xor %edx, %edx
  .endif
  ENTER
  mov 8(%rbp), %rcx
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
