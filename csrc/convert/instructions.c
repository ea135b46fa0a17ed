/* Chooses an instruction set, once. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "convert/kernels.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool has_avx2_and_f16c(void) {
  unsigned eax, ebx, ecx, edx;
  /* This also asks whether the operating system saves the wide registers. */
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
         (ecx & bit_F16C);
}
#endif

static const h5fast_instructions *choose(void) {
  const char *portable = getenv("H5FAST_PORTABLE");
  if (portable && *portable && strcmp(portable, "0") != 0) return &h5fast_portable;
#if defined(__x86_64__)
  return has_avx2_and_f16c() ? &h5fast_avx2 : &h5fast_portable;
#elif defined(H5FAST_NEON)
  return &h5fast_neon;
#else
  return &h5fast_portable;
#endif
}

const h5fast_instructions *h5fast_instructions_chosen(void) {
  /* Threads that race here store the same pointer. */
  static const h5fast_instructions *_Atomic chosen;
  const h5fast_instructions *instructions = atomic_load_explicit(&chosen, memory_order_relaxed);
  if (!instructions) {
    instructions = choose();
    atomic_store_explicit(&chosen, instructions, memory_order_relaxed);
  }
  return instructions;
}

const char *h5fast_instruction_set(void) {
  return h5fast_instructions_chosen()->name;
}

void h5fast_convert_fence(void) {
#ifdef __x86_64__
  __builtin_ia32_sfence();
#endif
}
