"""Makes files of format version 1, which measfs only reads. It is written from docs/format.md."""
import os
import struct

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from decoder import BLOCK, MAGIC, NONCE, UNIT, hkdf

KIND_NUMBERS = {"gcm": 1, "xts": 2}
HEADER, STRIDE = 128, 4124


class File:
    """One file's identity and key. `keys` is the decoder.Source that it is to belong to."""

    def __init__(self, keys, kind="gcm"):
        self.kind, self.id = kind, os.urandom(16)
        start = struct.pack("<4s16sHH16s", MAGIC, keys.id, 1, KIND_NUMBERS[kind], self.id)
        derived = hkdf(keys.master, self.id, start, 88)
        self.header, self.key = 2 * (start + derived[:24]), derived[24:]

    def block(self, number, content):
        if self.kind == "xts":
            cipher = Cipher(algorithms.AES(self.key), modes.XTS(number.to_bytes(16, "little")))
            return cipher.encryptor().update(content + bytes(-len(content) % UNIT))
        nonce = os.urandom(NONCE)
        return nonce + AESGCM(self.key[:32]).encrypt(nonce, content, struct.pack("<Q", number))

    def blocks(self, content, first=0):
        return b"".join(self.block(first + at // BLOCK, content[at:at + BLOCK])
                        for at in range(0, len(content), BLOCK))

    def stored(self, content):
        if self.kind == "gcm":
            return self.header + self.blocks(content)
        return (self.header.ljust(BLOCK, b"\0") + self.blocks(content)).ljust(
            BLOCK + len(content) + (UNIT if content else 0), b"\0")

    def redo_record(self, first, blocks, replacing):
        """For a write of the stored `blocks`, whose first `replacing` bytes replace others."""
        return struct.pack("<8s16sQQQ", b"MFSREDO1", self.id, first, len(blocks),
                           replacing) + blocks[:replacing]


def store(keys, path, content, kind="gcm"):
    path.write_bytes(File(keys, kind).stored(content))
