"""Finds a kernel by name in an installed library, using none of the shim's code."""

import re
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from places import fetched

_ENTRY = re.compile(r"^(?:\.\w+ )?\.entry ([\w$]+)\(", re.M)
_BRACE = re.compile("[{}]")


def _output(*command, **arguments):
    return subprocess.run(command, check=True, capture_output=True, text=True, **arguments).stdout


@dataclass(frozen=True)
class Library:
    group: str
    file: str
    target: str  # of its PTX
    has_old_machine_code: bool

    @property
    def path(self):
        return fetched(self.group) / "lib" / self.file

    def kernel(self, source, pattern, using=""):
        """The one kernel of `source`.cu whose demangled name matches the regular expression.

        `using` lists instructions that it must have, for which the test was chosen.
        """
        found = [
            Kernel(self, offset, name)
            for offset in _fat_binaries(self.path)[source]
            for name, demangled in _module(self.path, offset).demangled.items()
            if re.search(pattern, demangled)
        ]
        assert len(found) == 1, f"{len(found)} kernels of {source}.cu match {pattern}"
        body = _module(self.path, found[0].offset).entries[found[0].name]
        assert [word for word in using.split() if word not in body] == []
        return found[0]


@dataclass(frozen=True)
class Kernel:
    library: Library
    offset: int  # of its fat binary in the library's file
    name: str

    def alone(self):
        """Its module's PTX without the other kernels, which ptxas would take minutes over."""
        module = _module(self.library.path, self.offset)
        return module.declarations + module.entries[self.name]


@dataclass(frozen=True)
class _Module:
    declarations: str
    entries: dict
    demangled: dict


@cache
def _fat_binaries(path):
    """The offsets of each source's fat binaries. nvcc names them after the file's own symbol."""
    listing = _output("readelf", "--section-headers", "--symbols", "--wide", path)
    section = re.search(r"\.nv_fatbin +PROGBITS +(\w+) (\w+)", listing)
    shift = int(section[2], 16) - int(section[1], 16)
    symbols = r"tmpxft_\w+-\d+_(\S+)\.compute_\S+\n *\d+: (\w+) .* fatbinData\n"
    offsets = {}
    for source, address in re.findall(symbols, listing):
        offsets.setdefault(source, []).append(int(address, 16) + shift)
    return offsets


def _end_of_body(text, start):
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    raise ValueError("a kernel's body does not end")


@cache
def _module(path, offset):
    with path.open("rb") as file, tempfile.TemporaryDirectory() as folder:
        file.seek(offset)
        header = file.read(16)
        (size,) = struct.unpack_from("<Q", header, 8)
        Path(folder, "one.fatbin").write_bytes(header + file.read(size))
        _output(fetched("binutils") / "bin/cuobjdump", "-xptx", "all", "one.fatbin", cwd=folder)
        (extracted,) = Path(folder).glob("*.ptx")
        text = extracted.read_text()
    entries, declarations, end = {}, [], 0
    while entry := _ENTRY.search(text, end):
        declarations.append(text[end : entry.start()])
        end = _end_of_body(text, entry.end())
        entries[entry[1]] = text[entry.start() : end]
    names = _output("c++filt", input="\n".join(entries)).splitlines()
    demangled = dict(zip(entries, names, strict=True))
    return _Module("".join(declarations) + text[end:], entries, demangled)


LLAMA = Library("llama.cpp", "libggml-cuda.so", "sm_80", has_old_machine_code=False)
TORCH = Library("libtorch-2.10", "libtorch_cuda.so", "sm_120", has_old_machine_code=True)
