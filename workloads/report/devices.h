/* What a report says of one scheme on several devices. */
#pragma once

#include "workloads/report/words.h"

/* What the cheapest scheme costs on the other devices, and where that is hidden. May be empty. */
struct words devices_words(const struct analysis *analysis);
