"""Reads the memory and the vector registers of a running process."""
import ctypes
import errno
import os
import platform
from pathlib import Path

from harness import LIBC

PTRACE_DETACH, PTRACE_GETREGSET, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4204, 0x4206, 0x4207
NT_PRFPREG, NT_X86_XSTATE = 2, 0x202
VECTOR_REGISTERS = NT_X86_XSTATE if platform.machine() == "x86_64" else NT_PRFPREG
WAIT_FOR_THREADS = 0x40000000  # __WALL


def ptrace(request, thread, address=0, data=0):
    if LIBC.ptrace(request, thread, ctypes.c_void_p(address), ctypes.c_void_p(data)) != 0:
        raise OSError(ctypes.get_errno(), "ptrace")


def registers_of(thread):
    """Empty if the thread has ended."""
    registers = ctypes.create_string_buffer(1 << 16)
    iovec = (ctypes.c_size_t * 2)(ctypes.addressof(registers), len(registers))
    try:
        ptrace(PTRACE_SEIZE, thread)
    except OSError as error:
        # A thread that is ending has no memory any more, and cannot be traced.
        if error.errno == errno.ESRCH or not is_alive(thread):
            return b""
        raise
    ptrace(PTRACE_INTERRUPT, thread)
    if not os.WIFSTOPPED(os.waitpid(thread, WAIT_FOR_THREADS)[1]):
        return b""
    try:
        ptrace(PTRACE_GETREGSET, thread, VECTOR_REGISTERS, ctypes.addressof(iovec))
    finally:
        ptrace(PTRACE_DETACH, thread)
    return registers.raw[:iovec[1]]


def is_alive(thread):
    try:
        return "VmSize" in Path(f"/proc/{thread}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def contents_of(pid):
    """Yields a description and the bytes of each place where the process can keep something."""
    process = Path(f"/proc/{pid}")
    with open(process / "mem", "rb", 0) as memory:
        for words in map(str.split, (process / "maps").read_text().splitlines()):
            start, end = (int(address, 16) for address in words[0].split("-"))
            if words[1] == "rw-p":
                yield (f"{end - start} bytes at {start:x} {' '.join(words[5:])}",
                       os.pread(memory.fileno(), end - start, start))
    for thread in os.listdir(process / "task"):
        yield f"registers of thread {thread}", registers_of(int(thread))
