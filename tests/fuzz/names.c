/* Any name or target comes back from its stored form, and no other stored form gives anything. */
#include "crypto/bytes.h"
#include "fs/backing/calls.h"
#include "fs/names/stored_name.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <stdio.h>

#define SHORT_NAME_BYTES 128

static struct source source = {.keyed = true, .state_fd = -1, .keystore.rules.hides_names = true};
static struct backing backing = BACKING_INITIALIZER;
static struct request request = {.backing = &backing};
static struct directory_state state = {.id = 42, .is_id_stored = true};
static const struct directory directory = {&source, -1, &state};

static void check_base32(const char *text)
{
    static uint8_t bytes[PATH_MAX];
    static char again[2 * PATH_MAX];
    const ssize_t size = base32_decode(bytes, sizeof(bytes), text);

    if (size < 0)
        return;
    base32_encode(again, bytes, (size_t)size);
    require(strcmp(again, text) == 0);
}

/* What a sync tool adds to a stored name comes back after the shown one. */
static void check_suffix(const char *stored, const char *shown)
{
    char copy[2 * NAME_MAX];
    struct spelling spelling;
    struct name found, again;

    snprintf(copy, sizeof(copy), "%s %s", stored, shown);
    if (strlen(copy) > NAME_MAX)
        return;
    require(stored_name_open(&request, &directory, copy, &found, &spelling) == ENTRY_USERS);
    require(found.sealed_length == strlen(shown) && strcmp(spelling.suffix + 1, shown) == 0);
    again.shown = found.shown;
    require(stored_name_make(&request, &directory, &spelling, 0, &again) == 0);
    require(strcmp(again.stored, copy) == 0);
}

static void check_round_trip(const char *shown, uint8_t place)
{
    const bool is_name = !strchr(shown, '/') && strcmp(shown, ".") != 0 && strcmp(shown, "..") != 0;
    struct name name, found;
    char stored[NAME_MAX + 1];

    require(name_find(&request, &directory, shown, &name) == 0);
    snprintf(stored, sizeof(stored), "%s", name.stored);
    require((name_reveal(&request, &directory, stored, &found) == ENTRY_USERS) == is_name);
    require(!is_name || strcmp(found.shown, shown) == 0);
    if (is_name)
        check_suffix(stored, shown);
    place = (uint8_t)(place % strlen(stored));
    stored[place] = stored[place] == 'a' ? 'b' : 'a';
    require(name_reveal(&request, &directory, stored, &found) > ENTRY_OWN);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char text[PATH_MAX], target[PATH_MAX];
    struct name name;

    if (!source.keyring)
        require(keyring_open(&source.keystore, &(struct master_key){{7}}, &source.keyring) == 0);
    snprintf(text, sizeof(text), "%.*s", (int)size, size ? (const char *)data : "");
    check_base32(text);
    require(name_reveal(&request, &directory, text, &name) != ENTRY_USERS ||
            strspn(text, ".") == strlen(text));
    require(target_reveal(&request, &source, text, target, NULL) < 0);
    if (text[0] && strlen(text) <= SHORT_NAME_BYTES)
        check_round_trip(text, data[size - 1]);
    if (strlen(text) > NAME_MAX)
        require(name_find(&request, &directory, text, &name) == -ENAMETOOLONG);
    return 0;
}
