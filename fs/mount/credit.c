#include "fs/mount/credit.h"

#include "fs/mount/ids.h"

#include <linux/fuse.h>
#include <stdio.h>

/* A deep path keeps its end, which says the most. */
static void find_path(struct request *req, const struct node *node, const char *name,
                      struct tab_path *path)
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
static void find_sender(struct credit *credit, struct request *req,
                        const struct fuse_in_header *header)
{
    const bool is_write_back = header->opcode == FUSE_WRITE && !req->span.request.is_awaited;
    struct sender sender =
        is_write_back ? (struct sender){0, "(write-back)"} : (struct sender){0, "(kernel)"};

    if (header->pid && !is_write_back)
        sender = sender_of(&req->mount->senders, header->pid, req->span.received);
    credit->process_id = sender.process;
    credit->key.user = sender.process || (header->uid && !is_write_back) ? header->uid : NO_USER;
    memcpy(credit->key.process, sender.name, sizeof(sender.name));
}

void credit_find(struct credit *credit, struct request *req, const struct fuse_in_header *header,
                 const char *name)
{
    /* A copy within the mount is mostly the work of writing its target. */
    const uint64_t id = header->opcode == FUSE_COPY_FILE_RANGE
                            ? ((const struct fuse_copy_file_range_in *)&header[1])->nodeid_out
                            : header->nodeid;

    credit->is_found = id && !is_control(id);
    if (!credit->is_found)
        return;
    credit->key.file = name ? 0 : id;
    credit->key.naming = atomic_load_explicit(&req->nodes->naming, memory_order_relaxed);
    find_sender(credit, req, header);
    if (req->span.log || !desk_has_tab(credit->desk, &credit->key))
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
    desk_add(credit->desk, &credit->key, &credit->path, &usage);
}
