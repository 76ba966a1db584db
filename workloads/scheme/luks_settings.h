/* The settings of the scheme luks, as in "sector=4096:no-workqueues", and cryptsetup's for them. */
#pragma once

#include "workloads/scheme/scheme.h"

/* Where dm-crypt does its work. Unlike the other settings, these are chosen at each opening. */
enum luks_flag {
    LUKS_NO_READ_WORKQUEUE,
    LUKS_NO_WRITE_WORKQUEUE,
    LUKS_SAME_CPU_CRYPT,
    LUKS_SUBMIT_FROM_CRYPT_CPUS,
    LUKS_FLAGS,
};

/* All zero leaves everything to cryptsetup. */
struct luks_settings {
    unsigned sector_bytes;
    unsigned key_bits;
    char cipher[64];
    bool flags[LUKS_FLAGS];
};

int luks_settings_read(struct luks_settings *settings, const char *text, struct error *error);

/* The options that cryptsetup takes for some settings. The unused ones are empty. */
struct luks_options {
    char format[3][80]; /* for luksFormat */
    const char *open[LUKS_FLAGS];
};

struct luks_options luks_options_for(const struct luks_settings *settings);

/* The scheme's operations of these names. */
int luks_check_settings(const char *text, struct error *error);
void luks_advise(const char *text, FILE *out);
void luks_deploy(const struct destination *to, FILE *out);
