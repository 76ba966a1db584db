#include "workloads/scheme/catalog.h"

#include "workloads/scheme/scratch.h"

#include <string.h>

#define ALL_SCHEMES "all"

const struct scheme *const named_schemes[] = {
    &gcm_scheme,       &xts_scheme, &hide_names_scheme, &fscrypt_scheme, &luks_scheme,
    &gocryptfs_scheme, NULL};

static bool begins_with(const char *text, const char *name)
{
    return strcspn(text, ":, ") == strlen(name) && strncmp(text, name, strlen(name)) == 0;
}

const struct scheme *scheme_named(const char *text)
{
    const struct scheme *const *scheme = named_schemes;

    while (*scheme && !begins_with(text, (*scheme)->name))
        scheme++;
    return *scheme;
}

const char *settings_in(const char *text)
{
    return strchr(text, ':') ? strchr(text, ':') + 1 : "";
}

bool asks_for_tuning(const char *text)
{
    return scheme_named(text) && strcmp(settings_in(text), "tune") == 0;
}

size_t scheme_length(const char *list)
{
    size_t length = strcspn(list, ",");

    while (list[length] && memchr(list, ':', length) && list[length + 1] != ' ' &&
           !scheme_named(list + length + 1) && !begins_with(list + length + 1, ALL_SCHEMES))
        length += 1 + strcspn(list + length + 1, ",");
    return length;
}

int scheme_check(const char *text, struct error *error)
{
    const struct scheme *scheme = scheme_named(text);

    if (strcmp(text, scheme ? scheme->name : ALL_SCHEMES) == 0)
        return 0;
    if (!scheme || text[strlen(scheme->name)] != ':' || !*settings_in(text))
        return fail(
            error, -EINVAL,
            "'%.100s' should be gcm, xts, hide-names, fscrypt, luks, gocryptfs or all, or a "
            "name with settings, such as luks:sector=512",
            text);
    if (!scheme->check_settings)
        return fail(error, -EINVAL, "%s takes no settings", scheme->name);
    if (asks_for_tuning(text))
        return 0;
    return fail_in(error, scheme->check_settings(settings_in(text), error), "%s", scheme->name);
}

static void release_all(const char *folder)
{
    for (const struct scheme *const *scheme = named_schemes; *scheme; scheme++)
        if ((*scheme)->release)
            (*scheme)->release(folder);
}

void schemes_sweep(const char *place)
{
    scratch_sweep(place, release_all);
}
