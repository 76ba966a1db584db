/* What every form of the report says about a choice between schemes. */
#pragma once

#include "workloads/experiment/ranking.h"
#include "workloads/report/words.h"

/* The answer in one sentence. */
struct words choice_words(const struct experiment *experiment);

/* "least", "level" or nothing, for a row of a group's table. The legend explains it. */
const char *place_word(const struct ranking *ranking, size_t index);
extern const char choice_legend[];

/* Which schemes ran on a loop device, and what that costs by itself. Empty if none did. */
struct words loop_words(const struct experiment *experiment);

/* Empty if nothing was tuned. */
struct words tuning_words(const struct tuning *tuning);

/* The lines that give a real disk the best settings, to be freed. NULL unless those are better. */
char *advice_for(const struct tuning *tuning);

/* The cell's scheme if it is the first of its group to have that, and else NULL. */
const struct scheme *newly_named_scheme(const struct cell *cell);

/* What that scheme is, and how it was set up for the cell. */
struct words scheme_words(const struct scheme *scheme, const struct cell *cell);
