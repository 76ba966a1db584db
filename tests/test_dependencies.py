"""The check of the layering refuses what it is there to refuse."""
from pathlib import Path

import pytest

from dependencies import object_faults, source_faults

pytestmark = pytest.mark.unmounted


@pytest.mark.parametrize("path, code", [
    ("base/a.c", '#include "prof/clock.h"'), ("crypto/a.c", '#include "prof/span.h"'),
    ("fs/format/a.c", '#include "fs/store/file.h"'), ("fs/store/a.c", "#include <fuse_opt.h>"),
    ("cli/a.c", '#include "fs/mount/mount.h"'), ("fs/backing/a.c", "n = PROF_BACKING;"),
    ("fs/store/a.c", "req->span.bytes++;"), ("fs/ops/a.c", "if (format == &gcm_format)"),
    ("cli/a.c", "if (kind != HEADER_XTS)"), ("fs/format/blocks.c", "gcm_encrypt();"),
    ("workloads/report/a.c", "json_t *cell;"), ("workloads/a.c", 'popen("ls", "r");')])
def test_source_that_breaks_a_rule_is_named(path, code):
    assert [fault.split()[0] for fault in source_faults(Path(path), code)] == [path]
    assert not list(source_faults(Path(path), f"/*\n{code}\n*/"))


def test_a_cycle_is_named():
    tables = {"a.c": [("a", ".text"), ("b", "*UND*")], "b.c": [("b", ".text"), ("c", "*UND*")]}
    assert not list(object_faults(tables))
    tables["c.c"] = [("c", ".rodata"), ("a", "*UND*")]
    [fault] = object_faults(tables)
    assert all(name in fault for name in tables)


@pytest.mark.parametrize("section, count", [(".bss", 1), (".tbss", 1), (".data.rel.local", 1),
                                            (".data.rel.ro.local", 0), (".rodata", 0)])
def test_storage_code_has_constants_but_no_variables(section, count):
    assert len(list(object_faults({"fs/store/a.c": [("static x", section)]}))) == count
