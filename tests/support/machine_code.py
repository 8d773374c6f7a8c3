"""Makes and reads cubins with NVIDIA's own tools."""

import struct
import subprocess

HEADER = ".version 8.8\n.target sm_{}\n.address_size 64\n"


def kernel(name, body="", declarations=""):
    """PTX of name(out, value), which writes `r` after `body`. `r` starts as the value."""
    return f""".visible .entry {name}(.param .u64 out, .param .u32 value) {{
  .reg .b64 a; .reg .b32 r; .reg .f32 f; .reg .b16 h; {declarations}
  ld.param.u64 a, [out]; ld.param.u32 r, [value];
  {body}
  st.u32 [a], r; ret;
}}
"""


def assemble(ptxas, path, sm, text, *flags, target=None):
    """Writes `path` and, beside it, its source."""
    source = path.with_suffix(".ptx")
    source.write_text(HEADER.format(target or sm) + text)
    subprocess.run([ptxas, f"-arch=sm_{sm}", source, "-o", path, *flags], check=True)
    return path


def sections(elf):
    """By name, where each section's header is in the file, and its address, offset and size."""
    (table,) = struct.unpack_from("Q", elf, 40)
    count, names = struct.unpack_from("HH", elf, 60)
    rows = [struct.unpack_from("I12xQQQ", elf, table + 64 * index) for index in range(count)]
    start = rows[names][2]
    return {
        elf[start + name : elf.index(0, start + name)].decode(): (table + 64 * index, *rest)
        for index, (name, *rest) in enumerate(rows)
    }
