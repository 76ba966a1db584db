#include "fs/util/text.h"

#include "prof/text/utf8.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The length of the printable UTF-8 character at `text`, or 0 if there is none. */
static size_t printable_length(const unsigned char *text)
{
    static const uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000};
    size_t length;
    uint32_t code;

    if (text[0] < 0x80)
        return text[0] >= 0x20 && text[0] != 0x7f;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (!utf8_is_continuation((char)text[i]))
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    return length;
}

char *text_printable(const char *text)
{
    const size_t escape_size = sizeof("\\xff");
    char *copy = malloc(strlen(text) * (escape_size - 1) + 1);
    char *out = copy;

    if (!copy)
        return NULL;
    while (*text) {
        size_t length = printable_length((const unsigned char *)text);

        if (length) {
            out = mempcpy(out, text, length);
            text += length;
        } else {
            out += snprintf(out, escape_size, "\\x%02x", (unsigned char)*text++);
        }
    }
    *out = '\0';
    return copy;
}

void text_trim(const char **text, size_t *size)
{
    while (*size && ((*text)[*size - 1] == '\0' || isspace((unsigned char)(*text)[*size - 1])))
        --*size;
    while (*size && isspace((unsigned char)**text)) {
        ++*text;
        --*size;
    }
}

bool text_is_word(const char *text, size_t size, const char *word)
{
    return size == strlen(word) && strncasecmp(text, word, size) == 0;
}

bool text_to_number(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
    char *end;

    if (!isdigit((unsigned char)text[0]))
        return false;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return errno == 0 && *end == '\0' && *number >= min && *number <= max;
}

bool text_to_switch(const char *text, size_t size, bool *on)
{
    static const char *const words[] = {"0", "1", "off", "on", "false", "true", "no", "yes"};

    text_trim(&text, &size);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (text_is_word(text, size, words[i])) {
            *on = i % 2;
            return true;
        }
    }
    return false;
}

bool text_to_real(const char *text, double min, double max, double *number)
{
    char *end;

    *number = strtod(text, &end);
    return end != text && *end == '\0' && *number >= min && *number <= max;
}
