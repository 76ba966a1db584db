#include "fs/util/stall.h"

static _Thread_local stall_listener *own_listener;
static _Thread_local void *own_context;

void stall_listen(stall_listener *listener, void *context)
{
    own_listener = listener;
    own_context = context;
}

void stall_begin(void)
{
    if (own_listener)
        own_listener(own_context, true);
}

void stall_end(void)
{
    if (own_listener)
        own_listener(own_context, false);
}
