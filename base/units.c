#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* `units` ends with NULL; each is `step` times the one before. */
static struct quantity format_scaled(uint64_t amount, double step, const char *const *units)
{
    struct quantity result;
    double value = (double)amount;
    int decimals = 0;

    while (value >= 999.5 && units[1]) {
        value /= step;
        units++;
        decimals = value < 9.995 ? 2 : value < 99.95;
    }
    snprintf(result.text, sizeof(result.text), "%.*f %s", decimals, value, *units);
    return result;
}

struct quantity format_ns(uint64_t ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s", NULL};

    return format_scaled(ns, 1000, units);
}

struct quantity format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL};

    return format_scaled(bytes, 1024, units);
}

struct quantity format_count(uint64_t count)
{
    static const char *const units[] = {"", "k", "M", "G", "T", "P", "E", NULL};
    struct quantity result;

    if (count > 999999999)
        return format_scaled(count, 1000, units);
    snprintf(result.text, sizeof(result.text), "%" PRIu64, count);
    return result;
}

bool parse_bytes(const char *text, double *bytes)
{
    const char units[] = "kKmMgGtT";
    const char *unit;
    char *rest;

    *bytes = strtod(text, &rest);
    if (rest == text)
        return false;
    rest += strspn(rest, " ");
    unit = *rest ? strchr(units, *rest) : NULL;
    if (unit) {
        *bytes *= (double)(UINT64_C(1024) << 10 * ((unit - units) / 2));
        rest += rest[1] == 'i' || rest[1] == 'I' ? 2 : 1;
    }
    return !*rest || strcasecmp(rest, "b") == 0;
}

bool parse_latency(const char *text, double *ns)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}};
    char *rest;
    const double number = strtod(text, &rest);

    for (size_t i = 0; rest != text && i < sizeof(units) / sizeof(*units); i++) {
        *ns = number * units[i].ns;
        if (strcasecmp(rest + strspn(rest, " "), units[i].name) == 0)
            return true;
    }
    return false;
}

bool parse_duration(const char *text, unsigned most, unsigned *seconds)
{
    static const struct {
        const char *name;
        unsigned seconds;
    } units[] = {{"min", 60}, {"m", 60}, {"h", 3600}, {"d", 86400}, {"s", 1}, {"", 1}};
    uint64_t sum = 0;

    do {
        char *end;
        const uint64_t number =
            isdigit((unsigned char)*text) ? strtoull(text, &end, 10) : UINT64_MAX;
        size_t i = 0;

        if (number > most)
            return false;
        while (strncasecmp(end, units[i].name, strlen(units[i].name)) != 0)
            i++;
        sum += number * units[i].seconds;
        text = end + strlen(units[i].name);
    } while (*text && sum <= most);
    *seconds = (unsigned)sum;
    return sum <= most;
}
