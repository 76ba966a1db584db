/* Sets curses up, and writes to it by rows, with text that cannot disturb the terminal. */
#pragma once

#include "base/error.h"
#include "prof/names.h"

#include <curses.h>

/* Returns 0 or a negative errno. Pair with terminal_close() if it succeeds. */
int terminal_open(struct error *error);
void terminal_close(void);

/* The total has no colour, and nor has anything where colour is refused. */
attr_t terminal_colour(enum prof_layer layer);

/* Starts a row, and adds to it. What lies outside the terminal is left out. */
void terminal_row(int row);
void terminal_print(attr_t style, const char *format, ...) PRINTF_LIKE(2);
void terminal_repeat(attr_t style, char character, int count);
