/*
 * Where threads run. A thread tends to stay on the core where it last ran, and cores differ in
 * speed, by up to a fifth in a virtual machine. Left alone, each side would keep a core of its own.
 */
#pragma once

#include <pthread.h>

/* How many the process may use, which taskset or a cpuset can limit. */
unsigned cores_allowed(void);

/* Binds a thread to one of the cores that the process may use. Any number will do. */
void core_bind(pthread_t thread, unsigned number);

/* Lets the calling thread, and the programs that it starts, use all of those cores again. */
void core_release(void);
