/* Takes the place of program.c in a build without libbpf. */
#include "prof/kernel/program.h"

#include <errno.h>

int program_start(const struct program_order *order, struct program **out, struct error *error)
{
    return fail(error, -EOPNOTSUPP, "this measfs was built without libbpf and clang");
}

void program_stop(struct program *program)
{
}

void *program_state(const struct program *program)
{
    return NULL;
}
