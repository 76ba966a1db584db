#include "crypto/secret.h"

#include "tests/unit/unit.h"

#include <stdbool.h>
#include <string.h>

#ifdef __x86_64__

/* The components of XSAVE that hold vector registers: SSE, AVX and the two of AVX-512. */
#define VECTOR_STATE 0xc6U

#define MARK "sixteen bytes.."

static const char marks[4][sizeof(MARK)] = {MARK, MARK, MARK, MARK};

/* Tells whether any register has a mark left after `action`. The CPU itself is asked. */
static bool keeps_a_mark(void (*action)(void))
{
    static _Alignas(64) char saved[4096];

    memset(saved, 0, sizeof(saved));
    if (__builtin_cpu_supports("avx512vl"))
        __asm__ volatile(".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                         "vmovdqu64 %0, %%zmm\\n\n.endr" ::"m"(marks));
    __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                     "vmovdqu %0, %%ymm\\n\n.endr" ::"m"(marks));
    action();
    __asm__ volatile("xsave %0" : "+m"(saved) : "a"(VECTOR_STATE), "d"(0));
    return memmem(saved, sizeof(saved), MARK, sizeof(MARK)) != NULL;
}

static void do_nothing(void)
{
}

static void wiping_clears_every_vector_register(void **state)
{
    if (!__builtin_cpu_supports("avx"))
        skip();
    assert_true(keeps_a_mark(do_nothing));
    assert_false(keeps_a_mark(secret_wipe_traces));
}

#else

static void wiping_clears_every_vector_register(void **state)
{
    skip();
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(wiping_clears_every_vector_register)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
