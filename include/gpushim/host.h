/* The interface of a host fallback: a function that does a kernel's work in its place.
 * docs/packs.md has the rules. This header is C99 and C++, and needs no other CUDA header. */
#ifndef GPUSHIM_HOST_H
#define GPUSHIM_HOST_H

#include <stddef.h>
#include <stdint.h>

/* A later version only adds fields at the end of gpushim_launch, and flags. */
#define GPUSHIM_HOST_VERSION 1

/* The function only puts work on the stream, and never waits for it. gpushim then calls it without
 * waiting for the stream, and also while the stream is captured into a graph. */
#define GPUSHIM_HOST_CAPTURABLE 1

struct CUstream_st;

/* It, and all that it points to, is valid until the function returns. */
struct gpushim_launch {
  const char* kernel; /* its name in the binary, so mangled if it is C++ */
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  struct CUstream_st* stream; /* a CUstream or cudaStream_t; never null */
  void* const* arguments;     /* the address of each argument's value */
  const size_t* sizes;        /* of each argument; null if the binary does not tell */
  size_t count;               /* of `sizes` */
};

struct gpushim_host_declaration {
  uint32_t version;
  uint32_t flags;
};

#ifdef __cplusplus
#define GPUSHIM_HOST_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define GPUSHIM_HOST_EXPORT extern __attribute__((visibility("default")))
#endif

/* Starts the definition of a fallback, whose parameter is `launch`. It returns 0, or a CUresult
 * that the program gets from its launch. */
#define GPUSHIM_HOST_FUNCTION(name, flags)                                                \
  GPUSHIM_HOST_EXPORT const struct gpushim_host_declaration name##_gpushim;               \
  const struct gpushim_host_declaration name##_gpushim = {GPUSHIM_HOST_VERSION, (flags)}; \
  GPUSHIM_HOST_EXPORT int name(const struct gpushim_launch* launch);                      \
  int name(const struct gpushim_launch* launch)

#endif
