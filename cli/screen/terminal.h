/* The whole terminal, written to by rows, with text that cannot disturb it. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

enum style {
    STYLE_PLAIN,
    STYLE_HEAD,
    STYLE_STRONG,
    STYLE_FUSE, /* and the other layers, in their order */
    STYLE_CRYPTO,
    STYLE_BACKING,
    STYLE_DAEMON,
};

/* Besides characters. */
enum {
    TERMINAL_NO_KEY = -1, /* the wait is over, or the size has changed */
    TERMINAL_UP = -2,
    TERMINAL_DOWN = -3,
};

/* Returns 0 or a negative errno. Pair with terminal_close() if it succeeds. */
int terminal_open(struct error *error);
void terminal_close(void);

int terminal_rows(void);
int terminal_columns(void);

/* A picture is drawn between these two. */
void terminal_clear(void);
void terminal_show(void);

/* Starts a row, and adds to it. What lies outside the terminal is left out. */
void terminal_row(int row);
void terminal_print(enum style style, const char *format, ...) PRINTF_LIKE(2);
void terminal_repeat(enum style style, char character, int count);

int terminal_await_key(int milliseconds);
