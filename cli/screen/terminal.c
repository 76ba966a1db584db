#include "cli/screen/terminal.h"

#include <curses.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

static SCREEN *screen;
static bool uses_colour;
static int cursor_row, cursor_column;

/* Each layer also has its own letter, so colour only helps. */
static void choose_colours(void)
{
    const short colours[] = {COLOR_BLUE, COLOR_YELLOW, COLOR_CYAN, COLOR_MAGENTA};
    const char *refusal = getenv("NO_COLOR");

    uses_colour =
        !(refusal && *refusal) && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (int style = STYLE_FUSE; uses_colour && style <= STYLE_DAEMON; style++)
        init_pair((short)style, colours[style - STYLE_FUSE], -1);
}

int terminal_open(struct error *error)
{
    const char *type = getenv("TERM");

    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail(error, -ENOTTY, "this needs a terminal; without one, use measfs stats MOUNT 1");
    setlocale(LC_CTYPE, "");
    screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return fail(error, -ENOTTY, "the terminal type '%s' is unknown; set TERM",
                    type ? type : "");
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    choose_colours();
    return 0;
}

void terminal_close(void)
{
    endwin();
    delscreen(screen);
}

int terminal_rows(void)
{
    return LINES;
}

int terminal_columns(void)
{
    return COLS;
}

void terminal_clear(void)
{
    erase();
}

void terminal_show(void)
{
    refresh();
}

void terminal_row(int row)
{
    cursor_row = row;
    cursor_column = 0;
}

static attr_t attributes_of(enum style style)
{
    if (style >= STYLE_FUSE)
        return uses_colour ? COLOR_PAIR((unsigned)style) : A_NORMAL;
    return style == STYLE_HEAD ? A_REVERSE : style == STYLE_STRONG ? A_BOLD : A_NORMAL;
}

/*
 * What takes no column, such as a change of writing direction, is no more welcome than an escape.
 */
static void put(enum style style, wchar_t character)
{
    const int width = wcwidth(character) > 0 ? wcwidth(character) : 1;

    if (wcwidth(character) <= 0)
        character = L'?';
    attrset((int)attributes_of(style));
    if (cursor_row < LINES && cursor_column + width <= COLS)
        mvaddnwstr(cursor_row, cursor_column, &character, 1);
    cursor_column += width;
}

void terminal_print(enum style style, const char *format, ...)
{
    char text[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    for (const char *at = text; *at;) {
        wchar_t character;
        const int length = mbtowc(&character, at, strlen(at));

        put(style, length > 0 ? character : L'?');
        at += length > 0 ? length : 1;
    }
}

void terminal_repeat(enum style style, char character, int count)
{
    for (int i = 0; i < count; i++)
        put(style, (wchar_t)character);
}

int terminal_await_key(int milliseconds)
{
    int key;

    timeout(milliseconds);
    key = getch();
    if (key == KEY_UP || key == KEY_DOWN)
        return key == KEY_UP ? TERMINAL_UP : TERMINAL_DOWN;
    return key == ERR || key >= KEY_MIN ? TERMINAL_NO_KEY : key;
}
