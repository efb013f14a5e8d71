"""Encryption of what is stored, with AES-256-GCM.

No key and nonce are ever paired twice. A file's key comes from its name, which is random and
never names other contents, and a stripe's nonce is its number. Records are sealed under a key
that each run of the daemon draws afresh, with a counter for the nonce.

    file    stripes of 16 KB, each followed by its 16-byte tag
    record  salt (16 bytes), nonce (8 bytes), ciphertext, tag (16 bytes)
"""

import hmac
import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from stylobate.errors import CorruptionError

Bytes: TypeAlias = bytes | bytearray | memoryview
Read: TypeAlias = Callable[[int, int], bytes]  # From an offset, up to a number of bytes.

KEY_BYTES = 32
STRIPE_BYTES = 1 << 14
_TAG_BYTES = 16
_SALT_BYTES = 16
_NONCE_BYTES = 8
_STORED_STRIPE_BYTES = STRIPE_BYTES + _TAG_BYTES


class Cipher:
    """This one leaves everything as it is."""

    is_on = False

    def seal(self, record: bytes) -> bytes:
        return record

    def unseal(self, stored: bytes) -> bytes:
        return stored

    def blind(self, name: str) -> str:
        """A stand-in by which a name can be looked up, but not read."""
        return name

    def stored_size(self, size_bytes: int) -> int:
        return size_bytes

    def seal_file(self, name: str, chunks: Iterable[Bytes], offset: int = 0) -> Iterable[Bytes]:
        """A file's contents from `offset`, which is at the start of a stripe."""
        return chunks

    def read_file(self, name: str, read: Read, offset: int, size_bytes: int) -> bytes:
        """Part of a file's contents, of which `read` gives the stored form."""
        return read(offset, size_bytes)


PLAIN = Cipher()


class AesCipher(Cipher):
    """Thread-safe. What fails its tag raises `CorruptionError`."""

    is_on = True

    def __init__(self, key: bytes) -> None:
        def derive(purpose: bytes) -> AESGCM:
            return AESGCM(hmac.digest(key, purpose, "sha256"))

        self._derived = lru_cache(256)(derive)
        self._name_key = hmac.digest(key, b"names", "sha256")
        self._salt = secrets.token_bytes(_SALT_BYTES)
        self._record_numbers = itertools.count()

    def seal(self, record: bytes) -> bytes:
        nonce = next(self._record_numbers).to_bytes(_NONCE_BYTES)
        sealed = self._derived(b"records " + self._salt).encrypt(nonce, record, None)
        return self._salt + nonce + sealed

    def unseal(self, stored: bytes) -> bytes:
        start = _SALT_BYTES + _NONCE_BYTES
        aes = self._derived(b"records " + stored[:_SALT_BYTES])
        try:
            return aes.decrypt(stored[_SALT_BYTES:start], stored[start:], None)
        except (InvalidTag, ValueError):
            raise CorruptionError("an encrypted record is damaged; restore a backup") from None

    def blind(self, name: str) -> str:
        return hmac.digest(self._name_key, name.encode(), "sha256")[:16].hex()

    def stored_size(self, size_bytes: int) -> int:
        return size_bytes + -(-size_bytes // STRIPE_BYTES) * _TAG_BYTES

    def seal_file(self, name: str, chunks: Iterable[Bytes], offset: int = 0) -> Iterator[bytes]:
        aes = self._derived(f"file {name}".encode())
        for number, stripe in enumerate(_stripes(chunks), offset // STRIPE_BYTES):
            yield aes.encrypt(number.to_bytes(_NONCE_BYTES), stripe, None)

    def read_file(self, name: str, read: Read, offset: int, size_bytes: int) -> bytes:
        aes = self._derived(f"file {name}".encode())
        first, skipped = divmod(offset, STRIPE_BYTES)
        count = -(-(skipped + size_bytes) // STRIPE_BYTES)
        stored = memoryview(read(first * _STORED_STRIPE_BYTES, count * _STORED_STRIPE_BYTES))
        stripes = []
        for number, start in enumerate(range(0, len(stored), _STORED_STRIPE_BYTES), first):
            stripe = stored[start : start + _STORED_STRIPE_BYTES]
            try:
                stripes.append(aes.decrypt(number.to_bytes(_NONCE_BYTES), stripe, None))
            except InvalidTag:
                place = number * _STORED_STRIPE_BYTES
                raise CorruptionError(f"the encrypted bytes from {place} are damaged") from None
        return b"".join(stripes)[skipped : skipped + size_bytes]


def _stripes(chunks: Iterable[Bytes]) -> Iterator[Bytes]:
    held = bytearray()
    for chunk in chunks:
        held += memoryview(chunk)
        whole = len(held) - len(held) % STRIPE_BYTES
        yield from (held[start : start + STRIPE_BYTES] for start in range(0, whole, STRIPE_BYTES))
        del held[:whole]
    if held:
        yield held
