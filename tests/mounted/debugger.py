"""Reads the memory and the vector registers of a running process."""
import ctypes
import os
import platform
from contextlib import contextmanager
from pathlib import Path

from harness import LIBC

PTRACE_DETACH, PTRACE_GETREGSET, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4204, 0x4206, 0x4207
NT_PRFPREG, NT_X86_XSTATE = 2, 0x202
VECTOR_REGISTERS = NT_X86_XSTATE if platform.machine() == "x86_64" else NT_PRFPREG
WAIT_FOR_THREADS = 0x40000000  # __WALL


def ptrace(request, thread, address=0, data=0):
    if LIBC.ptrace(request, thread, ctypes.c_void_p(address), ctypes.c_void_p(data)) != 0:
        raise OSError(ctypes.get_errno(), "ptrace")


def has_ended(thread):
    try:
        return "VmSize" not in Path(f"/proc/{thread}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def stop(thread):
    """False if it has ended instead."""
    try:
        ptrace(PTRACE_SEIZE, thread)
    except OSError:
        if has_ended(thread):
            return False
        raise
    ptrace(PTRACE_INTERRUPT, thread)
    return os.WIFSTOPPED(os.waitpid(thread, WAIT_FOR_THREADS)[1])


@contextmanager
def stopped_threads(pid):
    """Until the last is stopped, a thread can start another."""
    seen, stopped = set(), []
    try:
        while new := set(map(int, os.listdir(f"/proc/{pid}/task"))) - seen:
            seen |= new
            stopped.extend(filter(stop, new))
        yield stopped
    finally:
        for thread in stopped:
            ptrace(PTRACE_DETACH, thread)


def registers_of(thread):
    registers = ctypes.create_string_buffer(1 << 16)
    iovec = (ctypes.c_size_t * 2)(ctypes.addressof(registers), len(registers))
    ptrace(PTRACE_GETREGSET, thread, VECTOR_REGISTERS, ctypes.addressof(iovec))
    return registers.raw[:iovec[1]]


def contents_of(pid):
    """The bytes of each place where the process can keep something, by a description of it."""
    with stopped_threads(pid) as threads, open(f"/proc/{pid}/mem", "rb", 0) as memory:
        contents = {f"registers of thread {thread}": registers_of(thread) for thread in threads}
        for words in map(str.split, Path(f"/proc/{pid}/maps").read_text().splitlines()):
            start, end = (int(address, 16) for address in words[0].split("-"))
            if words[1] == "rw-p":
                place = " ".join([f"{end - start} bytes at {start:x}", *words[5:]])
                contents[place] = os.pread(memory.fileno(), end - start, start)
        return contents
