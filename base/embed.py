"""Writes a C file that holds the bytes of another file.

usage: embed.py INPUT OUTPUT SYMBOL
"""
import sys
from pathlib import Path


def main(source: str, target: str, symbol: str) -> None:
    content = Path(source).read_bytes()
    Path(target).write_text(
        "#include <stddef.h>\n"
        f"_Alignas(8) const unsigned char {symbol}[] = {{{','.join(map(str, content))}}};\n"
        f"const size_t {symbol}_size = {len(content)};\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
