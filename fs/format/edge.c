#include "fs/format/edge.h"

#include "crypto/bytes.h"

struct account_scope edge_enter_account(struct request *req, const struct content *content)
{
    /* Where a page holds just a page of content, O_DIRECT would have had to read it anyway. */
    const bool is_page = content->file->direct_fd >= 0 && !content->format->layout->block_overhead;

    return account_enter(&req->span, is_page ? FOR_PAGE_REST : FOR_BLOCK_REST);
}

int edge_mend(struct request *req, const struct content *content, uint64_t start, uint64_t torn_at,
              const uint8_t *rest, size_t length)
{
    uint8_t found[MAX_STORED_BLOCK];

    /* If it was a hole, a full disk is the likely cause, and only going back can succeed. */
    if (backing_read(req, content->file, found, length, torn_at) == (ssize_t)length &&
        is_all_zero(found, length))
        return backing_zero(req, content->file, start, torn_at - start);
    return backing_write(req, content->file, rest, length, torn_at, NULL);
}
