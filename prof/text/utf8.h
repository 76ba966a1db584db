/* The little that readers and writers of UTF-8 have to know about it. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool utf8_is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0U) == 0x80U;
}

/* How many bytes of `text` fit in `room` without cutting a character. */
static inline size_t utf8_fitting(const char *text, size_t room)
{
    size_t length = strnlen(text, room);

    while (length && utf8_is_continuation(text[length]))
        length--;
    return length;
}

/* How many bytes at the start of a text are the byte order mark that some editors put there. */
static inline size_t utf8_mark_length(const void *text, size_t size)
{
    const char mark[] = "\xef\xbb\xbf";

    return size >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

/* How many bytes the control character at `text` takes, or 0 if it is none. C1's count too. */
static inline size_t utf8_control_length(const char *text)
{
    const unsigned char first = (unsigned char)text[0];

    if (first == 0xc2)
        return utf8_is_continuation(text[1]) && (unsigned char)text[1] < 0xa0 ? 2 : 0;
    return first < ' ' || first == 0x7f;
}
