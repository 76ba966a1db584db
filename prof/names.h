/* What is measured: operations, numbered as the FUSE protocol numbers them, and layers. */
#pragma once

/* The last one that has a name. Debian 12's headers lack it, so tests/wire.c checks the number. */
#define OPCODE_COPY_FILE_RANGE_64 53

#define PROF_OPS (OPCODE_COPY_FILE_RANGE_64 + 1)

enum prof_layer {
    PROF_TOTAL,
    PROF_FUSE,
    PROF_CRYPTO,
    PROF_BACKING,
    PROF_DAEMON,
    PROF_LAYERS,
};

/* Operations in three groups, each of which gets a verdict. Syncing a file counts as writing. */
enum prof_flow {
    FLOW_READ,
    FLOW_WRITE,
    FLOW_OTHER,
    PROF_FLOWS,
};

/* Why encryption costs what it does. */
enum cost_part {
    PART_CIPHER,   /* encrypting and decrypting content */
    PART_FORMAT,   /* the reads and writes that the format adds to the caller's */
    PART_METADATA, /* headers and keys, when files are made, opened and looked up */
    COST_PARTS,
};

const char *cost_part_name(enum cost_part part);

enum prof_flow prof_flow_of(unsigned op);
const char *prof_flow_name(enum prof_flow flow);

/* NULL for a number that is no filesystem operation, such as the protocol's handshake. */
const char *prof_op_name(unsigned op);

const char *prof_layer_name(enum prof_layer layer);
