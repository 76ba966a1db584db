"""An independent reader of the stored format.

It is written from docs/format.md and shares no code with measfs, so a test that agrees with it
shows that the page and the program agree. It ignores redo records, as the page allows.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import struct
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap

MAGIC = b"\x89MFS"
KINDS = {1: "gcm", 2: "xts", 3: "verbatim", 4: "converting"}
BLOCK = 4096
NONCE = 12
TAG = 16
UNIT = 16
PAGE = 4096
MARK = b"\xa7MP2"
GROUP_BLOCKS = 33
PREFIX = 8
IV = 16
TEXT_LABELS = (b"measfs names", b"measfs targets", b"measfs attributes")


class Damaged(Exception):
    """The file belongs to this source but does not follow the format."""


class _Header(NamedTuple):
    kind: str
    version: int = 0
    file_id: bytes = b""
    key: bytes = b""


def hkdf(secret: bytes, salt: bytes, info: bytes, length: int) -> bytes:
    return HKDF(SHA256(), length, salt, info).derive(secret)


def _differing_bits(a: bytes, b: bytes) -> int:
    return sum(bin(x ^ y).count("1") for x, y in zip(a, b))


def _to_base32(data: bytes) -> str:
    return base64.b32encode(data).decode().rstrip("=").lower()


def _from_base32(text: str) -> bytes:
    """Return the bytes that are spelled exactly so, or no bytes if there are none."""
    try:
        data = base64.b32decode(text.upper() + "=" * (-len(text) % 8))
    except ValueError:
        return b""
    return data if _to_base32(data) == text else b""


def _read_if_there(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _load_sealed(text: str, rest: Path) -> bytes:
    """Decode a stored name or target. A long one has its ciphertext in the file `rest`."""
    sealed = _from_base32(text)
    return sealed + _read_if_there(rest) if len(sealed) == PREFIX + IV else sealed


def _unseal(keys: list[bytes], sealed: bytes) -> tuple[int, bytes] | None:
    """Return the index of the key that opens a sealed text and that text, or else None."""
    if len(sealed) > PREFIX + IV:
        for age, key in enumerate(keys):
            try:
                return age, AESSIV(key).decrypt(sealed[PREFIX:], [sealed[:PREFIX]])
            except InvalidTag:
                continue
    return None


def _read_gcm_1(key: bytes, stored: bytes) -> bytes:
    cipher = AESGCM(key[:32])
    stride = NONCE + BLOCK + TAG
    content = bytearray()
    for i, at in enumerate(range(128, len(stored), stride)):
        block = stored[at:at + stride]
        if len(block) <= NONCE + TAG:
            raise Damaged(f"block {i} has only {len(block)} stored bytes")
        if not any(block):
            content += bytes(len(block) - NONCE - TAG)
            continue
        try:
            content += cipher.decrypt(block[:NONCE], block[NONCE:], struct.pack("<Q", i))
        except InvalidTag:
            raise Damaged(f"block {i} fails authentication") from None
    return bytes(content)


def _decrypt_xts(key: bytes, body: bytes) -> bytes:
    """Decrypt consecutive blocks from block 0 on, which both versions do alike."""
    hole = bytes(UNIT)
    content = bytearray()
    for i, at in enumerate(range(0, len(body), BLOCK)):
        block = body[at:at + BLOCK]
        cipher = Cipher(algorithms.AES(key), modes.XTS(i.to_bytes(16, "little")))
        content += cipher.decryptor().update(block)
        if hole in block:
            for u in range(0, len(block), UNIT):
                if block[u:u + UNIT] == hole:
                    content[at + u:at + u + UNIT] = hole
    return bytes(content)


def _read_xts_1(key: bytes, stored: bytes) -> bytes:
    if len(stored) == BLOCK:
        return b""
    size = len(stored) - BLOCK - UNIT
    if size <= 0:
        raise Damaged(f"no XTS file is {len(stored)} bytes long")
    return _decrypt_xts(key, stored[BLOCK:BLOCK + size + -size % UNIT])[:size]


def _blocks_and_tail(length: int, first_page: int, empty: tuple[int, int]) -> tuple[int, int]:
    """Return how many blocks a version 2 file of this length has, and how long its tail is."""
    if length <= first_page + PAGE:
        if length not in empty:
            raise Damaged(f"no such file of version 2 is {length} bytes long")
        return 0, 0
    blocks = (length - first_page - 1) // PAGE
    return blocks, length - first_page - PAGE * blocks


def _gcm_capacity(i: int) -> int:
    if i % GROUP_BLOCKS == GROUP_BLOCKS - 1:
        return 1152 if i < GROUP_BLOCKS else 1024
    return 4064 if i else 3936


def _read_gcm_2(key: bytes, stored: bytes) -> bytes:
    cipher = AESGCM(key[:32])
    blocks, tail = _blocks_and_tail(len(stored), 0, (128, PAGE))
    start = len(MARK) + NONCE
    content = bytearray()
    for i in range(blocks):
        page = stored[PAGE * i if i else 128:PAGE * (i + 1)]
        capacity = _gcm_capacity(i)
        end = start + capacity + TAG
        if page == bytes(len(page)):
            clear = bytes(capacity)
        elif not page.startswith(MARK):
            raise Damaged(f"block {i} has a wrong mark")
        elif any(page[end:]):
            raise Damaged(f"block {i} has other bytes than zeros after its tag")
        else:
            try:
                clear = cipher.decrypt(page[len(MARK):start], page[start:end], struct.pack("<Q", i))
            except InvalidTag:
                raise Damaged(f"block {i} fails authentication") from None
        # A tail that is longer than the capacity stands for a full block.
        content += clear[:tail] if i == blocks - 1 else clear
    return bytes(content)


def _read_xts_2(key: bytes, stored: bytes) -> bytes:
    blocks, tail = _blocks_and_tail(len(stored), PAGE, (PAGE, 2 * PAGE))
    if not blocks:
        return b""
    return _decrypt_xts(key, stored[PAGE:PAGE * (blocks + 1)])[:BLOCK * (blocks - 1) + tail]


_READERS = {("gcm", 1): _read_gcm_1, ("gcm", 2): _read_gcm_2,
            ("xts", 1): _read_xts_1, ("xts", 2): _read_xts_2}


class Source:
    """A source directory, unlocked by a key file's bytes, a passphrase or else its default key.

    Raises ValueError if no slot opens. `master` is empty if the source has no key store.
    `masters` has the present master key and then the old ones. Paths are those that users see,
    and symlinks in them are not followed if names are hidden. With `with_retired`, `masters` ends
    with the retired keys.
    """

    def __init__(self, path: str | os.PathLike[str], *, keyfile: bytes | None = None,
                 passphrase: bytes | None = None, with_retired: bool = False) -> None:
        self._root = Path(path)
        self.id = b""
        self.master = b""
        self.masters: list[bytes] = []
        self.hides_names = False
        try:
            store = json.loads((self._root / ".measfs/keys.json").read_bytes())
        except FileNotFoundError:
            return
        if store["version"] not in (1, 2, 3, 4, 5):
            raise ValueError("unknown key store version")
        self.id = bytes.fromhex(store["source"])
        self.hides_names = store.get("hide_names") is True
        if keyfile is None and passphrase is None:
            home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
            default = home / "measfs/keys" / f"{self.id.hex()}.key"
            keyfile = default.read_bytes() if default.exists() else None
        self.master = self._unlock(store["slots"], keyfile, passphrase)
        self.masters = [self.master]
        for kind in ("old", "retired") if with_retired else ("old",):
            wrapping_key = hkdf(self.master, self.id, f"measfs {kind} keys".encode(), 32)
            self.masters += [aes_key_unwrap(wrapping_key, bytes.fromhex(wrapped))
                             for wrapped in store.get(f"{kind}_keys", [])]

    def mark(self) -> str:
        """Return the name of the present key's mark."""
        fingerprint = hkdf(self.master, self.id, b"measfs fingerprint", 8)
        return f"key-{self.id.hex()}-{fingerprint.hex()}"

    def text_keys(self) -> list[bytes]:
        """Return the keys for names, targets and attributes, of every master key."""
        return [key for label in TEXT_LABELS for key in self._keys(label)]

    def stored_path(self, relative_path: str | os.PathLike[str]) -> Path:
        """Return the backing path, or raise FileNotFoundError if there is none."""
        path = self._root
        for name in Path(relative_path).parts:
            stored: str | None = name
            if self.hides_names:
                stored = self._entries(path).get(name) if path.is_dir() else None
            if stored is None or not os.path.lexists(path / stored):
                raise FileNotFoundError(f"{os.fspath(relative_path)!r} is not in the source")
            path /= stored
        return path

    def listdir(self, relative_path: str | os.PathLike[str]) -> list[str]:
        """Return the sorted names that a directory shows."""
        path = self.stored_path(relative_path)
        if self.hides_names:
            return sorted(self._entries(path))
        return sorted(name for name in os.listdir(path) if (path, name) != (self._root, ".measfs"))

    def readlink(self, relative_path: str | os.PathLike[str]) -> str:
        """Return a symlink's target."""
        stored = os.readlink(self.stored_path(relative_path))
        if not self.hides_names:
            return stored
        sealed = _load_sealed(stored, self._root / ".measfs/targets" / stored)
        opened = _unseal(self._keys(b"measfs targets"), sealed)
        if opened is None:
            raise Damaged("the target is missing or fails authentication")
        return os.fsdecode(opened[1])

    def attributes(self, relative_path: str | os.PathLike[str]) -> dict[str, bytes]:
        """Return the user.* attributes by their whole names, less any that are not authentic."""
        path = self.stored_path(relative_path)
        stored = {name: os.getxattr(path, name, follow_symlinks=False)
                  for name in os.listxattr(path, follow_symlinks=False) if name.startswith("user.")}
        if not self.hides_names:
            return stored
        opened = (_unseal(self._keys(b"measfs attributes"), sealed) for sealed in stored.values())
        texts = (found[1].partition(b"\0") for found in opened if found)
        return {os.fsdecode(name): value for name, _, value in texts}

    def file_key(self, relative_path: str | os.PathLike[str]) -> bytes:
        return self._header(relative_path).key

    def opens_stored(self, path: Path) -> int:
        """Return how many of a backing entry's name, target, attributes and content open."""
        sealed = [(b"measfs names", _load_sealed(path.name, Path(f"{path}.name")))]
        if path.is_symlink():
            target = os.readlink(path)
            sealed += [(b"measfs targets",
                        _load_sealed(target, self._root / ".measfs/targets" / target))]
        else:
            sealed += [(b"measfs attributes", os.getxattr(path, name))
                       for name in os.listxattr(path)]
        is_file = not path.is_symlink() and path.is_file()
        return (sum(_unseal(self._keys(label), text) is not None for label, text in sealed)
                + (is_file and self._parse(path.read_bytes()[:64]) is not None))

    def kind(self, relative_path: str | os.PathLike[str]) -> str:
        """Return "plain", "gcm", "xts", "verbatim" or "converting", without decrypting."""
        return self._header(relative_path).kind

    def version(self, relative_path: str | os.PathLike[str]) -> int:
        """Return the header's version: 0 if plain, and always 1 if verbatim or converting."""
        return self._header(relative_path).version

    def read(self, relative_path: str | os.PathLike[str]) -> bytes:
        """Return the file's content; that of a converting file comes from its image."""
        stored = self.stored_path(relative_path).read_bytes()
        header = self._classify(stored[:128])
        if header.kind == "converting":
            image = self._root / ".measfs/convert" / f"{header.file_id.hex()}.image"
            try:
                stored = image.read_bytes()
            except FileNotFoundError:
                raise Damaged(f"{image.name} is missing") from None
            header = self._classify(stored[:128])
        self._check_kind(header, stored)
        if header.kind == "plain":
            return stored
        if header.kind in ("gcm", "xts"):
            return _READERS[header.kind, header.version](header.key, stored)
        if header.kind == "converting":
            raise Damaged("the image is itself converting")
        if len(stored) < BLOCK:
            raise Damaged(f"no verbatim file is {len(stored)} bytes long")
        return stored[BLOCK:]

    def _header(self, relative_path: str | os.PathLike[str]) -> _Header:
        with open(self.stored_path(relative_path), "rb") as file:
            start = file.read(128)
            header = self._classify(start)
            if self.hides_names and header.kind in ("plain", "verbatim"):
                self._check_kind(header, start + file.read())
            return header

    def _check_kind(self, header: _Header, stored: bytes) -> None:
        # A verbatim file is never all zeros, since it has a header.
        if self.hides_names and header.kind in ("plain", "verbatim") and any(stored):
            raise Damaged(f"a source with hidden names has a {header.kind} file")

    def _keys(self, label: bytes) -> list[bytes]:
        return [hkdf(master, self.id, label, 64) for master in self.masters]

    def _entries(self, directory: Path) -> dict[str, str]:
        """Map each name in a backing directory to the stored name of its first holder."""
        keys = self._keys(b"measfs names")
        twice = _read_if_there(directory / "measfs.id")
        # A file of zeros, which a power cut can leave, holds no id.
        whole = len(twice) == 2 * PREFIX and twice[:PREFIX] == twice[PREFIX:] and any(twice)
        directory_id = twice[:PREFIX] if whole else b""
        found = []
        for stored in os.listdir(directory):
            suffix = stored.lstrip("abcdefghijklmnopqrstuvwxyz234567")
            code = stored.removesuffix(suffix)
            sealed = _load_sealed(code, directory / f"{code}.name")
            opened = _unseal(keys, sealed)
            if opened is None or (len(code) == 39 and ".name" in suffix):
                continue
            directory_id = directory_id or sealed[:PREFIX]
            rank = (sealed[:PREFIX] != directory_id or bool(suffix),
                    int.from_bytes(sealed[:PREFIX], "little"), os.fsencode(suffix), opened[0])
            found.append((rank, os.fsdecode(opened[1].rstrip(b"\0")) + suffix, stored))
        # The first holder comes last, so it is the one that stays.
        return {name: stored for _, name, stored in sorted(found, reverse=True)}

    def _unlock(self, slots: list[dict[str, Any]], keyfile: bytes | None,
                passphrase: bytes | None) -> bytes:
        info = self.id + (b"hide names" if self.hides_names else b"")
        for slot in slots:
            salt = bytes.fromhex(slot["salt"])
            if slot["kind"] == "passphrase" and passphrase is not None:
                cost = slot["scrypt"]
                secret = Scrypt(salt, 32, cost["n"], cost["r"], cost["p"]).derive(passphrase)
            elif slot["kind"] in ("keyfile", "default") and keyfile is not None:
                secret = keyfile
            else:
                continue
            wrapping_key = hkdf(secret, salt, info, 32)
            try:
                return aes_key_unwrap(wrapping_key, bytes.fromhex(slot["wrapped"]))
            except InvalidUnwrap:
                continue
        raise ValueError("no key slot opens")

    def _claimed(self, start: bytes) -> bool:
        if not self.id:
            return False
        if 8 <= len(start) <= 19 and (MAGIC + self.id).startswith(start):
            return True
        padded = start.ljust(128, b"\0")
        return any(_differing_bits(padded[at:at + 16], self.id) <= 16 for at in (4, 68))

    def _parse(self, copy: bytes) -> _Header | None:
        """Return what one copy of the header says, or None if it is not whole and valid."""
        if len(copy) < 64:
            return None
        magic, source, version, number, file_id, check = struct.unpack("<4s16sHH16s24s", copy)
        if (magic, source) != (MAGIC, self.id) or number not in KINDS:
            return None
        kind = KINDS[number]
        if (kind, version) in _READERS:
            candidates = [hkdf(master, file_id, copy[:40], 88) for master in self.masters]
        elif version == 1:
            candidates = [hashlib.sha256(copy[:40]).digest()[:24]]
        else:
            return None
        return next((_Header(kind, version, file_id, derived[24:])
                     for derived in candidates if derived[:24] == check), None)

    def _classify(self, start: bytes) -> _Header:
        if not self._claimed(start):
            return _Header("plain")
        first, second = self._parse(start[:64]), self._parse(start[64:])
        for header in (first, second):
            if header and header.kind == "converting":
                return header
        if first is None or first != second:
            raise Damaged("the header's copies are not whole, equal and valid")
        return first
