/* Text that comes from users: names, paths and numbers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/*
 * A copy, to be freed, that is safe in a terminal, a log or JSON: control characters and bytes
 * that are not UTF-8 become \xNN. NULL without memory.
 */
char *text_printable(const char *text);

/* Narrows `text` and `size` to leave out surrounding white space and closing NULs. */
void text_trim(const char **text, size_t *size);

/* Whether the `size` bytes at `text` are `word`, in any case. */
bool text_is_word(const char *text, size_t size, const char *word);

/* Accepts decimal digits and nothing else. */
bool text_to_number(const char *text, uint64_t min, uint64_t max, uint64_t *number);

bool text_to_real(const char *text, double min, double max, double *number);

/* Accepts 1/0, on/off, true/false and yes/no, trimmed and in any case. */
bool text_to_switch(const char *text, size_t size, bool *on);
