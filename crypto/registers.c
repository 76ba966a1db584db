#include "crypto/registers.h"

#ifdef __x86_64__

/* Repeats an instruction, with \n standing for each of the numbers. */
#define FOR_EACH(numbers, instruction) ".irp n," numbers "\n" instruction "\n.endr"
#define FIRST_SIXTEEN                  "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define LAST_SIXTEEN                   "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

/*
 * zero_call_used_regs would miss the registers of AVX-512, unless the whole build required it. No
 * clobbers are named, since a call may change every vector register.
 */
static void zero_registers(void)
{
    /* This form zeroes all 512 bits, without the slower clock that a 512-bit instruction brings. */
    if (__builtin_cpu_supports("avx512vl"))
        __asm__ volatile(FOR_EACH(LAST_SIXTEEN, "vpxord %xmm\\n, %xmm\\n, %xmm\\n"));
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroall");
    else
        __asm__ volatile(FOR_EACH(FIRST_SIXTEEN, "pxor %xmm\\n, %xmm\\n"));
}

#else

__attribute__((zero_call_used_regs("all"))) static void zero_registers(void)
{
}

#endif

/* Through a pointer that the compiler cannot follow, so that it stays a real call under LTO too. */
void wipe_vector_registers(void)
{
    void (*volatile zero)(void) = zero_registers;

    zero();
}
