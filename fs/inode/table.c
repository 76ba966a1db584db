#include "fs/inode/node.h"

#include "base/hash.h"
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_BUCKET_COUNT 1024

/* One working name is enough, so a file with thousands of links need not list them all. */
#define MAX_NAMES 16

static_assert(sizeof(struct node) <= 200, "millions of nodes have to fit in memory");

static struct node **bucket_of(const struct node_table *table, dev_t dev, ino_t ino)
{
    uint64_t hash = (ino ^ dev << 32 ^ dev >> 32) * UINT64_C(0x9e3779b97f4a7c15);

    return &table->buckets[(hash >> 32) & (table->bucket_count - 1)];
}

static void insert(struct node_table *table, struct node *node)
{
    struct node **bucket = bucket_of(table, node->dev, node->ino);

    node->next_in_bucket = *bucket;
    *bucket = node;
}

/* Without memory the chains just get longer. */
static void grow(struct node_table *table)
{
    struct node **old = table->buckets;
    struct node **doubled = calloc(2 * table->bucket_count, sizeof(struct node *));
    size_t old_count = table->bucket_count;

    if (!doubled)
        return;
    table->buckets = doubled;
    table->bucket_count *= 2;
    for (size_t i = 0; i < old_count; i++) {
        while (old[i]) {
            struct node *node = old[i];

            old[i] = node->next_in_bucket;
            insert(table, node);
        }
    }
    free(old);
}

static struct node *node_new(struct node_table *table, const struct backing_stat *attr)
{
    struct node *node =
        calloc(1, sizeof(*node) + (S_ISDIR(attr->st.st_mode) ? sizeof(*node->directory) : 0));

    if (!node)
        return NULL;
    node->dev = attr->st.st_dev;
    node->ino = attr->st.st_ino;
    node->type = attr->st.st_mode & S_IFMT;
    node->birth_ns = attr->birth_ns;
    node->fd = -1;
    pthread_mutex_init(&node->lock, NULL);
    if (++table->node_count > table->bucket_count)
        grow(table);
    insert(table, node);
    return node;
}

static char *hidden_text(const struct node_name *name)
{
    return name->is_hidden ? (char *)name->text + strlen(name->text) + 1 : NULL;
}

static const char *shown_text(const struct node_name *name)
{
    return name->is_hidden && *hidden_text(name) ? hidden_text(name) : name->text;
}

/* Frees nodes that are chained by `next_in_bucket`. Closing can be slow: hold no lock. */
static void free_chain(struct request *req, struct node *chain)
{
    while (chain) {
        struct node *node = chain;

        chain = node->next_in_bucket;
        while (node->names) {
            struct node_name *name = node->names;

            node->names = name->next;
            free(name);
        }
        if (S_ISDIR(node->type))
            directory_state_release(&node->directory->names);
        file_close(req, node->file);
        backing_close(req, node->fd);
        pthread_mutex_destroy(&node->lock);
        free(node);
    }
}

int node_table_init(struct request *req, struct store *store, int covered_fd, size_t max_idle)
{
    struct node_table *table = req->nodes;
    struct backing_stat attr;
    int err = backing_stat(req, store->source.root_fd, "", &attr);

    if (err)
        return err;
    *table = (struct node_table){.store = store, .covered_fd = covered_fd, .max_idle = max_idle};
    TAILQ_INIT(&table->idle);
    table->buckets = calloc(FIRST_BUCKET_COUNT, sizeof(struct node *));
    if (!table->buckets)
        return -ENOMEM;
    table->bucket_count = FIRST_BUCKET_COUNT;
    pthread_mutex_init(&table->lock, NULL);

    table->root = node_new(table, &attr);
    if (table->root) {
        table->root->refs = 1;
        table->root->fd = backing_reopen(req, store->source.root_fd, O_PATH);
    }
    err = table->root ? table->root->fd : -ENOMEM;
    if (err >= 0)
        return 0;
    node_table_destroy(req);
    return err;
}

void node_table_destroy(struct request *req)
{
    struct node_table *table = req->nodes;

    for (size_t i = 0; i < table->bucket_count; i++)
        free_chain(req, table->buckets[i]);
    free(table->buckets);
    pthread_mutex_destroy(&table->lock);
}

void node_leave_idle_list(struct node_table *table, struct node *node)
{
    if (!node->is_idle)
        return;
    TAILQ_REMOVE(&table->idle, node, idle_link);
    table->idle_count--;
    node->is_idle = false;
}

/* Moves a node that nothing refers to any more from the table to `dead`. */
static void drop_refs(struct node_table *table, struct node *node, uint64_t count,
                      struct node **dead)
{
    struct node **link = bucket_of(table, node->dev, node->ino);

    node->refs -= count;
    if (node->refs)
        return;
    while (*link != node)
        link = &(*link)->next_in_bucket;
    *link = node->next_in_bucket;
    table->node_count--;
    node_leave_idle_list(table, node);
    node->next_in_bucket = *dead;
    *dead = node;
}

/* Unlocks the table, and frees the `dead` nodes and the parents that only they kept alive. */
static void unlock_and_bury(struct request *req, struct node *dead)
{
    struct node *unlinked = NULL;

    while (dead) {
        struct node *node = dead;

        dead = node->next_in_bucket;
        for (const struct node_name *name = node->names; name; name = name->next)
            drop_refs(req->nodes, name->parent, 1, &dead);
        node->next_in_bucket = unlinked;
        unlinked = node;
    }
    pthread_mutex_unlock(&req->nodes->lock);
    free_chain(req, unlinked);
}

void node_ref(struct node_table *table, struct node *node)
{
    pthread_mutex_lock(&table->lock);
    node->refs++;
    pthread_mutex_unlock(&table->lock);
}

void node_unref(struct request *req, struct node *node, uint64_t count)
{
    struct node *dead = NULL;

    pthread_mutex_lock(&req->nodes->lock);
    drop_refs(req->nodes, node, count, &dead);
    unlock_and_bury(req, dead);
}

bool node_matches(struct node *node, const struct backing_stat *attr)
{
    if (node->is_deleted || node->ino != attr->st.st_ino || node->dev != attr->st.st_dev ||
        node->type != (attr->st.st_mode & S_IFMT))
        return false;
    /* The number of an inode that we hold is not reused; overlayfs has copied it up. */
    if (attr->birth_ns > node->birth_ns && (node->fd >= 0 || node->opens))
        node->birth_ns = attr->birth_ns;
    return attr->birth_ns == node->birth_ns;
}

static struct node *find(const struct node_table *table, const struct backing_stat *attr)
{
    struct node *node = *bucket_of(table, attr->st.st_dev, attr->st.st_ino);

    while (node && !node_matches(node, attr))
        node = node->next_in_bucket;
    return node;
}

struct node *node_find(struct node_table *table, const struct backing_stat *attr)
{
    struct node *node;

    pthread_mutex_lock(&table->lock);
    node = find(table, attr);
    if (node)
        node->refs++;
    pthread_mutex_unlock(&table->lock);
    return node;
}

struct node *node_find_file(struct node_table *table, dev_t dev, ino_t ino)
{
    struct node *node;

    pthread_mutex_lock(&table->lock);
    node = *bucket_of(table, dev, ino);
    while (node &&
           (node->dev != dev || node->ino != ino || !S_ISREG(node->type) || node->is_deleted))
        node = node->next_in_bucket;
    if (node)
        node->refs++;
    pthread_mutex_unlock(&table->lock);
    return node;
}

uint64_t node_fingerprint(struct node_table *table, const struct node *node)
{
    uint64_t hash = hash_bytes(EMPTY_HASH, (const char *)&node->dev, sizeof(node->dev));

    hash = hash_bytes(hash, (const char *)&node->ino, sizeof(node->ino));
    pthread_mutex_lock(&table->lock);
    hash = hash_bytes(hash, (const char *)&node->birth_ns, sizeof(node->birth_ns));
    pthread_mutex_unlock(&table->lock);
    return hash;
}

struct node *node_parent(struct node_table *table, struct node *node)
{
    struct node *parent;

    pthread_mutex_lock(&table->lock);
    parent = node->names ? node->names->parent : NULL;
    if (parent)
        parent->refs++;
    pthread_mutex_unlock(&table->lock);
    return parent;
}

void node_path(struct node_table *table, const struct node *node, bool before_last, char *path,
               size_t size)
{
    const char *lost = "...";
    char *start = path + size - 1;

    *start = '\0';
    pthread_mutex_lock(&table->lock);
    for (const struct node_name *name = before_last && node->names ? node->names->next
                                                                   : node->names;
         name; name = node->names) {
        size_t length = strlen(shown_text(name));

        if ((size_t)(start - path) < length + 1 + strlen(lost))
            break;
        start -= length + 1;
        start[0] = '/';
        memcpy(start + 1, shown_text(name), length);
        node = name->parent;
    }
    pthread_mutex_unlock(&table->lock);
    if (node != table->root)
        start = memcpy(start - strlen(lost), lost, strlen(lost));
    memmove(path, start, strlen(start) + 1);
}

/* The link that points to this name, or the one that ends the list. */
static struct node_name **find_name(struct node *node, const struct node *parent, const char *text)
{
    struct node_name **link = &node->names;

    while (*link && ((*link)->parent != parent || strcmp((*link)->text, text) != 0))
        link = &(*link)->next;
    return link;
}

static void unlink_name(struct node_table *table, struct node_name **link, struct node **dead)
{
    struct node_name *name = *link;

    *link = name->next;
    table->naming++;
    drop_refs(table, name->parent, 1, dead);
    free(name);
}

static bool is_ancestor(const struct node *directory, const struct node *of)
{
    while (of && of != directory)
        of = of->names ? of->names->parent : NULL;
    return of != NULL;
}

static int add_name(struct node_table *table, struct node *node, struct node *parent,
                    const struct name *added, struct node **dead)
{
    const bool is_hidden = added->stored != added->shown;
    const size_t size = strlen(added->stored) + 1;
    const size_t shown_size = is_hidden ? strlen(added->shown) + 1 : 0;
    struct node_name **link = &node->names;
    struct node_name *name = *find_name(node, parent, added->stored);

    if (name && is_hidden && !*hidden_text(name)) {
        memcpy(hidden_text(name), added->shown, shown_size);
        table->naming++;
    }
    if (name)
        return 0;
    /* A bind mount, or a move below us, can show a directory inside itself. */
    if (node == table->root || (S_ISDIR(node->type) && node->refs > 1 && is_ancestor(node, parent)))
        return -ELOOP;
    name = malloc(offsetof(struct node_name, text) + size + shown_size);
    if (!name)
        return -ENOMEM;
    name->next = node->names;
    name->parent = parent;
    name->is_hidden = is_hidden;
    memcpy(mempcpy(name->text, added->stored, size), added->shown, shown_size);
    node->names = name;
    parent->refs++;
    table->naming++;

    for (unsigned kept = S_ISDIR(node->type) ? 1 : MAX_NAMES; kept && *link; kept--)
        link = &(*link)->next;
    if (*link)
        unlink_name(table, link, dead);
    return 0;
}

int node_intern(struct request *req, struct node *parent, const struct name *name,
                const struct backing_stat *attr, struct node **out)
{
    struct node_table *table = req->nodes;
    struct node *dead = NULL, *node;
    int err = -ENOMEM;

    pthread_mutex_lock(&table->lock);
    node = find(table, attr);
    if (!node)
        node = node_new(table, attr);
    if (node) {
        node->refs++;
        err = name ? add_name(table, node, parent, name, &dead) : 0;
        if (err)
            drop_refs(table, node, 1, &dead);
    }
    unlock_and_bury(req, dead);
    *out = err ? NULL : node;
    return err;
}

/* A node that could not be given the name keeps its descriptor, or is looked up again. */
void node_add_name(struct request *req, struct node *node, struct node *parent,
                   const struct name *name)
{
    struct node *dead = NULL;

    pthread_mutex_lock(&req->nodes->lock);
    add_name(req->nodes, node, parent, name, &dead);
    unlock_and_bury(req, dead);
}

void node_remove_name(struct request *req, struct node *node, struct node *parent,
                      const char *stored)
{
    struct node *dead = NULL;
    struct node_name **link;

    pthread_mutex_lock(&req->nodes->lock);
    link = find_name(node, parent, stored);
    if (*link)
        unlink_name(req->nodes, link, &dead);
    unlock_and_bury(req, dead);
}

void node_mark_deleted(struct node_table *table, struct node *node, bool sheds_fd)
{
    pthread_mutex_lock(&table->lock);
    node->is_deleted = true;
    node->sheds_fd = sheds_fd;
    pthread_mutex_unlock(&table->lock);
}

static int visit_nodes(struct request *req, bool only_open, node_visitor *visit, void *context)
{
    struct node_table *table = req->nodes;
    struct node **chosen;
    size_t count = 0;

    pthread_mutex_lock(&table->lock);
    chosen = calloc(table->node_count, sizeof(struct node *));
    for (size_t i = 0; chosen && i < table->bucket_count; i++) {
        for (struct node *node = table->buckets[i]; node; node = node->next_in_bucket) {
            if (node->opens || !only_open) {
                node->refs++;
                chosen[count++] = node;
            }
        }
    }
    pthread_mutex_unlock(&table->lock);
    if (!chosen)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        visit(req, context, chosen[i]);
        node_unref(req, chosen[i], 1);
    }
    free(chosen);
    return 0;
}

int node_each_open(struct request *req, node_visitor *visit, void *context)
{
    return visit_nodes(req, true, visit, context);
}

int node_each(struct request *req, node_visitor *visit, void *context)
{
    return visit_nodes(req, false, visit, context);
}

void node_table_wipe_names(struct node_table *table, FILE *in_root)
{
    pthread_mutex_lock(&table->lock);
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct node *node = table->buckets[i]; node; node = node->next_in_bucket) {
            for (struct node_name *name = node->names; name; name = name->next) {
                const size_t length = name->is_hidden ? strlen(hidden_text(name)) : 0;

                if (length && name->parent == table->root)
                    fwrite(hidden_text(name), length + 1, 1, in_root);
                if (length)
                    explicit_bzero(hidden_text(name), length);
            }
        }
    }
    table->naming++;
    pthread_mutex_unlock(&table->lock);
}
