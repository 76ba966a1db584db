/* The operations of a bare directory, which several other schemes share. */
#pragma once

#include "workloads/scheme/scheme.h"

int directory_make(struct site *site, struct error *error);
int directory_flush(const struct site *site);
int directory_evict(const struct site *site);
