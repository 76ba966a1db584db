#include "workloads/report/deployment.h"

#include "workloads/report/choice.h"
#include "workloads/report/escape.h"
#include "workloads/scheme/catalog.h"

#include <stdlib.h>

/* In the directory that was measured. */
#define FOLDER_NAME "encrypted"
#define STORED_NAME "encrypted.stored"

/* NULL unless there is one that can be deployed. */
static const struct row *winner_of(const struct analysis *analysis)
{
    const struct target *home = analysis->plan->home;
    const struct ranking ranking = ranking_overall(analysis);

    if (ranking.choices == 0 || !can_choose(analysis) || home->is_memory || *home->directory != '/')
        return NULL;
    return scheme_named(ranking.places->row->side->name) ? ranking.places->row : NULL;
}

/*
 * Saved results hold a path with a control character only in a form for reading, which names
 * another file. Nor could one stand in a comment. So the user has to put such a path in.
 */
static const char *quoted(const char *path, const char *placeholder, struct pool *pool)
{
    bool is_plain = *path == '/' && !strchr(path, '\\');

    for (const char *at = path; is_plain && *at; at += text_character(at).size)
        is_plain = text_character(at).is_printable;
    return is_plain ? shell_word(path, pool) : placeholder;
}

static struct destination destination_of(const struct analysis *analysis, const struct side *side,
                                         struct pool *pool)
{
    const char *directory = analysis->plan->home->directory;
    const char *mount_point = fact_named(analysis->experiment, MOUNT_POINT_FACT).text;
    const char *parent = strcmp(directory, "/") == 0 ? "" : quoted(directory, "DIRECTORY", pool);

    return (struct destination){
        .folder = pool_text(pool, "%s/" FOLDER_NAME, parent),
        .stored = pool_text(pool, "%s/" STORED_NAME, parent),
        .mount_point = quoted(mount_point, "MOUNT_POINT", pool),
        .device = quoted(fact_named(analysis->experiment, DEVICE_FACT).text, SPARE_DEVICE, pool),
        .is_device_shared = !*fact_named(analysis->experiment, SOLE_USE_FACT).text,
        .settings = settings_in(side->name),
        .filesystem = side->filesystem,
        .condition = side->condition};
}

char *deployment_commands(const struct analysis *analysis)
{
    const struct row *winner = winner_of(analysis);
    struct pool pool = {0};
    char *commands = NULL;
    size_t size;
    FILE *out = winner ? open_memstream(&commands, &size) : NULL;

    if (out) {
        const struct destination destination = destination_of(analysis, winner->side, &pool);

        if (!pool.has_failed)
            scheme_named(winner->side->name)->deploy(&destination, out);
        fclose(out);
    }
    pool_release(&pool);
    return commands;
}

static struct words warning_words(const struct destination *to)
{
    if (to->is_device_shared)
        return words_of("Warning: these commands erase all data on " SPARE_DEVICE
                        ". Put the name of an empty device in its place, "
                        "since the one that was measured may hold the system or other mounts too.");
    return words_of(
        "Warning: these commands erase all data on %s, which is everything under %s. Copy "
        "that elsewhere first.",
        to->device, to->mount_point);
}

static struct words harmless_words(const struct destination *to)
{
    const bool may_unmount = *to->condition && !to->is_device_shared;

    return words_of(" It erases nothing%s. Only what you then put into %s is encrypted.",
                    may_unmount ? ", but may unmount the disk for a moment" : "", to->folder);
}

void add_deployment(struct document *document, const struct analysis *analysis)
{
    const struct row *winner = winner_of(analysis);
    struct destination destination;
    const char *commands;
    bool erases;

    if (!winner)
        return;
    destination = destination_of(analysis, winner->side, document->pool);
    erases = scheme_named(winner->side->name)->erases_device;
    document_add(document, BLOCK_HEADING, words_of("Deploy %s", side_words(winner).text).text);
    document_add(document, BLOCK_WARNING, erases ? warning_words(&destination).text : "");
    document_add(
        document, BLOCK_PARAGRAPH,
        words_of("Run this as root on the host that was measured. It asks for a new passphrase, "
                 "without which the data is lost.%s",
                 erases ? "" : harmless_words(&destination).text)
            .text);
    commands = pool_own(document->pool, deployment_commands(analysis), free);
    document_add(document, BLOCK_CODE, commands ? commands : "");
}
