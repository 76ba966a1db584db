/*
 * Ciphers and the C library's string functions leave what they worked on in vector registers, some
 * of which nothing else uses. It stays there while the thread sleeps, a new thread starts with a
 * copy, and the dynamic linker saves it on the stack at the first call of any function.
 */
#pragma once

/* Zeroes all vector registers of this thread. */
void wipe_vector_registers(void);
