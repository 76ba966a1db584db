#include "fs/observe/credit.h"

#include "fs/protocol/ids.h"

#include <stdio.h>

/* A deep path keeps its end, which says the most. */
static void find_path(struct request *req, const struct node *node, const char *name,
                      struct usage_path *path)
{
    const size_t name_size = name ? strnlen(name, NAME_MAX) + 1 : 0;
    char whole[sizeof(path->text)];
    char *end;

    node_path(req->nodes, node, false, whole, sizeof(whole) - name_size);
    path->is_directory = !name && S_ISDIR(node->type);
    if (!name && strcmp(whole, "...") == 0) {
        strcpy(path->text, "(deleted)");
        path->is_directory = true;
        return;
    }
    end = stpcpy(path->text, whole + (whole[0] == '/'));
    if (name)
        *(char *)mempcpy(stpcpy(end, whole[0] ? "/" : ""), name, name_size - 1) = '\0';
    else if (end == path->text)
        memcpy(end, ".", sizeof("."));
}

/* Write-back, and the last close of a file, come in no process's name. */
static void find_sender(struct credit *credit, struct senders *senders,
                        const struct message *message, uint64_t now_ticks)
{
    const struct caller *caller = &message->caller;
    struct sender sender = message->is_write_back ? (struct sender){0, "(write-back)"}
                                                  : (struct sender){0, "(kernel)"};

    if (caller->thread && !message->is_write_back)
        sender = sender_of(senders, caller->thread, now_ticks);
    credit->process_id = sender.process;
    credit->key.user =
        sender.process || (caller->uid && !message->is_write_back) ? caller->uid : NO_USER;
    memcpy(credit->key.process, sender.name, sizeof(sender.name));
}

void credit_find(struct credit *credit, struct senders *senders, struct request *req,
                 const struct message *message)
{
    /* A copy within the mount is mostly the work of writing its target. */
    const uint64_t id =
        message->opcode == FUSE_COPY_FILE_RANGE ? message->other.node : message->node;
    const char *name = message->name;

    credit->is_found = id && !is_control(id);
    if (!credit->is_found)
        return;
    credit->key.file = name ? 0 : id;
    credit->key.naming = atomic_load_explicit(&req->nodes->naming, memory_order_relaxed);
    find_sender(credit, senders, message, req->span.received);
    if (req->span.log || !usage_cache_has(credit->cache, &credit->key))
        find_path(req, node_of(req, id), name, &credit->path);
}

void credit_add(struct credit *credit, const struct prof_span *span,
                const uint64_t layer_ns[PROF_LAYERS])
{
    struct usage usage = {.count = 1,
                          .bytes = span->bytes,
                          .backing_bytes = span->backing_bytes,
                          .extra_reads = span->tallies[TALLY_EXTRA_READS],
                          .extra_ns = span->tallies[TALLY_EXTRA_NS]};

    memcpy(usage.layer_ns, layer_ns, sizeof(usage.layer_ns));
    usage_cache_add(credit->cache, &credit->key, &credit->path, &usage);
}
