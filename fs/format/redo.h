/*
 * Keeps a killed daemon from tearing a block that straddles pages, as GCM's do. The kernel
 * abandons a write between two pages on a fatal signal. So a write first copies the blocks that
 * replace existing ones to a record, from which the next mount completes a torn block. Records are
 * never synced: they cover the death of the daemon, not that of the machine.
 */
#pragma once

#include "fs/format/layout.h"
#include "fs/keys/source.h"

#include <sys/queue.h>

/* redo_begin() builds its record in place, in this much room before the stored blocks. */
#define REDO_HEADER_BYTES 48

struct redo_record;
LIST_HEAD(redo_records, redo_record);

struct redo {
    struct source *source;
    atomic_bool has_leftovers; /* spares every lookup the lock */

    pthread_mutex_t lock; /* guards the rest */
    int dir_fd;
    struct redo_records idle;      /* this mount's, between writes */
    struct redo_records leftovers; /* of a crash, until their file turns up */
};

struct redo_write {
    uint64_t first_block;
    uint8_t *stored;
    size_t length;
    size_t replacing; /* how many of those bytes are blocks that the file already has */
};

void redo_init(struct redo *redo, struct source *source);
void redo_destroy(struct request *req, struct redo *redo);

/* From now on, writes to the content are recorded here, if its format can tear. */
static inline void redo_protect(struct redo *redo, struct content *content)
{
    content->redo = content->format->can_tear ? redo : NULL;
}

/*
 * Records a write that is about to start; pass the result to redo_end() once it is over. Returns
 * NULL if the content is not protected, or if there is no room for a record. The write then goes
 * ahead: a full disk must stay usable.
 */
struct redo_record *redo_begin(struct request *req, const struct content *content,
                               const struct redo_write *write);
void redo_end(struct redo *redo, struct redo_record *record);

/* Instead of redo_end(), if the write may have left a block torn: its next opening mends it. */
void redo_keep(struct request *req, struct redo *redo, struct redo_record *record);

/* Voids the records of a file that is closed or has shrunk, so that a crash leaves none behind. */
void redo_forget(struct request *req, const struct content *content);

/* Finds what a crash left. Returns 0 or a negative errno. */
int redo_load(struct request *req, struct redo *redo);
bool redo_is_needed(struct redo *redo, const struct id *file);

/* Mends the file's torn blocks, durably, and drops its leftovers. Returns how many, or an errno. */
int redo_replay(struct request *req, struct redo *redo, const struct content *content);

/* For a caller that has seen every file in the source: the remaining leftovers belong to none. */
void redo_drop_leftovers(struct request *req, struct redo *redo);
