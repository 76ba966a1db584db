#include "fs/names/variants.h"

#include "base/clock.h"
#include "fs/backing/tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* As long as the kernel keeps a name. */
#define SURVEY_HOLDS_NS NS_PER_S

/* So surveys take at most 1% of the time. */
#define SURVEY_GAP_FACTOR 100

static int compare(const struct spelling *a, const struct spelling *b)
{
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    if (a->is_long != b->is_long)
        return a->is_long ? 1 : -1;
    return strcmp(a->suffix, b->suffix);
}

static struct variant *variant_new(const struct spelling *spelling)
{
    const size_t size = strlen(spelling->suffix) + 1;
    struct variant *variant = malloc(sizeof(*variant) + size);

    if (!variant)
        return NULL;
    memcpy(variant->suffix, spelling->suffix, size);
    variant->spelling = (struct spelling){spelling->id, spelling->is_long, variant->suffix};
    return variant;
}

/* Readers take no lock: the exchange publishes a whole variant to their loads of the same link. */
int variant_remember(const struct directory *directory, const struct spelling *spelling)
{
    const struct spelling own = own_spelling(directory);
    _Atomic(struct variant *) *link = &directory->state->variants;

    if (compare(spelling, &own) == 0)
        return 0;
    for (;;) {
        struct variant *next = *link, *added;
        const int order = next ? compare(spelling, &next->spelling) : -1;

        if (order == 0)
            return 1;
        if (order > 0) {
            link = &next->next;
            continue;
        }
        added = variant_new(spelling);
        if (!added)
            return -ENOMEM;
        added->next = next;
        if (atomic_compare_exchange_strong(link, &next, added))
            return 1;
        free(added);
    }
}

static int survey_entry(struct request *req, void *directory, int dir_fd, const char *stored)
{
    struct spelling spelling;
    struct name name;

    if (!stored_name_is_usual(directory, stored) &&
        stored_name_open(req, directory, stored, &name, &spelling) == ENTRY_USERS)
        variant_remember(directory, &spelling);
    return 0;
}

/* After a failure some entries cannot be found by name until a listing, which tells the cause. */
static void survey_if_older(struct request *req, const struct directory *directory, uint64_t age_ns)
{
    struct directory_state *state = directory->state;
    struct account_scope scope;
    uint64_t started_ns;

    if (!source_hides_names(directory->source) || directory_learn_id(req, directory) != 0 ||
        !state->id)
        return;
    started_ns = monotonic_ns();
    if (started_ns < state->survey_allowed_ns ||
        (state->surveyed_ns && started_ns < state->surveyed_ns + age_ns))
        return;
    scope = account_enter(&req->span, FOR_HEADER);
    tree_each_name(req, directory->fd, survey_entry, (void *)directory);
    account_leave(&req->span, scope);
    state->surveyed_ns = started_ns;
    state->survey_allowed_ns = started_ns + SURVEY_GAP_FACTOR * (monotonic_ns() - started_ns);
}

void directory_survey(struct request *req, const struct directory *directory)
{
    survey_if_older(req, directory, SURVEY_HOLDS_NS);
}

bool directory_has_variants(const struct directory *directory)
{
    return directory->state->variants != NULL;
}

bool directory_has_copies(struct request *req, const struct directory *directory)
{
    survey_if_older(req, directory, 0);
    for (const struct variant *variant = directory->state->variants; variant;
         variant = variant->next)
        if (*variant->suffix)
            return true;
    return false;
}

void directory_note_listed(const struct directory *directory)
{
    if (source_hides_names(directory->source))
        directory->state->surveyed_ns = monotonic_ns();
}

void directory_state_release(struct directory_state *state)
{
    for (struct variant *variant = state->variants, *next; variant; variant = next) {
        next = variant->next;
        free(variant);
    }
    *state = (struct directory_state){0};
}
