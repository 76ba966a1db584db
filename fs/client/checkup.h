/* What measfs needs of a machine and of a source, each found out by trying it. */
#pragma once

#include "base/error.h"
#include "fs/request/request.h"
#include "prof/below/stack.h"

enum health {
    HEALTH_OK,
    HEALTH_LIMITED, /* measfs works, but does less or is slower */
    HEALTH_BROKEN,
};

struct diagnosis {
    const char *subject;
    enum health health;
    char finding[PATH_MAX + 256];
    const char *remedy; /* NULL if all is well */
};

#define MAX_DIAGNOSES 15

/* `source` may be NULL, with an empty stack. Leaves nothing in it. Returns the diagnoses' count. */
size_t checkup(struct request *req, const char *source, const struct stack *stack,
               const char *control_name, struct diagnosis diagnoses[MAX_DIAGNOSES]);
