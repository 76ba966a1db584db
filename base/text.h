/* Text that comes from users: their files, names, paths and numbers. Text is UTF-8. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A stretch of someone else's bytes, with no closing NUL. */
struct text {
    const char *bytes;
    size_t size;
};

/*
 * Reads a file or pipe to its end and returns the size, or -EFBIG past `limit` bytes. `into` has
 * room for one byte more than that.
 */
ssize_t read_to_end(int fd, void *into, size_t limit);

/* The same for a path. A pipe that nobody writes to is empty. */
ssize_t read_path_to_end(const char *path, void *into, size_t limit);

/*
 * Every reader of a user's file begins here. Yields the text in `bytes` without the byte order mark
 * that some editors add, or -EINVAL if they are not text. Stray bytes that are not UTF-8 stay as
 * they are: a passphrase or a file name may have them.
 */
int text_from_bytes(struct text *text, const void *bytes, size_t size, struct error *error);

/* Cuts the next line off `rest`, without its LF, CRLF or CR. False when none is left. */
bool text_next_line(struct text *rest, struct text *line);

/* Leaves out surrounding white space and closing NULs. */
struct text text_trimmed(struct text text);

/* Whether `text` is `word`, in any case. */
bool text_is_word(struct text text, const char *word);

/* Accepts 1/0, on/off, true/false and yes/no, trimmed and in any case. */
bool text_to_switch(struct text text, bool *on);

/* Accepts decimal digits and nothing else. */
bool text_to_number(const char *text, uint64_t min, uint64_t max, uint64_t *number);

bool text_to_real(const char *text, double min, double max, double *number);

/* The first character of a string that is not empty. A byte that is not UTF-8 stands alone. */
struct character {
    size_t size;
    bool is_printable; /* UTF-8, and controls neither a terminal nor the direction of text */
    bool is_invisible; /* such as a space without width, by which two names could look the same */
};

struct character text_character(const char *text);

/* JSON can hold no other text. */
bool text_is_utf8(const char *text);

/*
 * `text` in Unicode's composed or decomposed form (NFC or NFD), written to `room`, which has
 * NORMAL_FORM_GROWTH times its size. Bytes that are not UTF-8 have no such form, and come back as
 * they are.
 */
#define NORMAL_FORM_GROWTH 3
struct text text_normalized(struct text text, bool is_composed, char *room);

/* How many bytes of `text` fit in `room` without cutting a character. */
size_t text_fitting(const char *text, size_t room);

/*
 * A copy, to be freed, that is safe in a terminal, a log or JSON, and that no other text shares.
 * The bytes of what is not printable or is invisible become \xNN, and a backslash is doubled. NULL
 * without memory.
 */
char *text_printable(const char *text);

/* The same for a program to read: text that is all printable stays exactly as it is. */
char *text_as_data(const char *text);

/* Whether `path`, which is absolute and resolved, is `directory` or lies below it. */
bool path_is_within(const char *path, const char *directory);

/* Whether `word` is among the words that follow it, in upper or lower case. */
#define IS_ONE_OF(word, ...) text_is_one_of(word, (const char *const[]){__VA_ARGS__, NULL})
bool text_is_one_of(const char *word, const char *const *list);
