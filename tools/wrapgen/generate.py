"""Write the shim's function index and its exported entry points from the API table."""

import argparse
from pathlib import Path

from table import LIBRARIES, Parameter, Signature, read_enums, read_signatures

INTEGER_REGISTERS = 6
FLOAT_REGISTERS = 8
FLOAT_WORDS = {"f32": 1, "f64": 1, "c32": 1, "c64": 2}


def words_of(parameter: Parameter) -> int:
    if parameter.type.startswith("bytes"):
        return (int(parameter.type[len("bytes") :]) + 7) // 8
    return 2 if parameter.type == "dim3" else FLOAT_WORDS.get(parameter.type, 1)


def place(signature: Signature) -> tuple[list[int], int]:
    """Each parameter's slot (as api::Frame numbers them) by the x86-64 ABI, and the stack words."""
    slots, integers, floats, stack = [], 0, 0, 0
    for parameter in signature.parameters:
        words, is_float = words_of(parameter), parameter.type in FLOAT_WORDS
        if is_float and floats + words <= FLOAT_REGISTERS:
            slots.append(-1 - floats)
            floats += words
        elif not is_float and words <= 2 and integers + words <= INTEGER_REGISTERS:
            slots.append(integers)
            integers += words
        else:
            slots.append(INTEGER_REGISTERS + stack)
            stack += words
    return slots, stack


def described(signature: Signature) -> str:
    slots = place(signature)[0]
    fields = (f"{p.name}:{p.type}:{slots[i]}" for i, p in enumerate(signature.parameters))
    return " ".join([str(signature.since), *fields])


def literal(lines: list[str]) -> str:
    return "".join(f'\n    "{line}"' for line in lines)


def index_source(functions: dict[str, tuple[str, list[Signature]]], enums: list[str]) -> str:
    """Rows hold offsets, not pointers, so that loading the library relocates nothing."""
    names, texts, rows = [], [], []
    name_at = text_at = 0
    for name, (library, signatures) in functions.items():
        text = "|".join(described(s) for s in signatures)
        stack = max(place(s)[1] for s in signatures)
        status = all(s.result == "status" for s in signatures)
        floats = any(slot < 0 for s in signatures for slot in place(s)[0])
        flags = f"{str(status).lower()}, {str(floats).lower()}"
        rows.append(f"{{{name_at}, {text_at}, {stack}, Library::{LIBRARIES[library]}, {flags}}},\n")
        names.append(f"{name}\\0")
        texts.append(f"{text}\\0")
        name_at += len(name) + 1
        text_at += len(text) + 1
    enum_lines = [f"{line}\\n" for line in enums]
    return (
        '#include "api/index.hpp"\n'
        "namespace gpushim::api::index {\n"
        f"const int kCount = {len(rows)};\n"
        f"const Row kRows[] = {{\n{''.join(rows)}}};\n"
        f"const char kNames[] ={literal(names)};\n"
        f"const char kSignatures[] ={literal(texts)};\n"
        f"const char kEnums[] ={literal(enum_lines)};\n"
        "}\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()

    functions: dict[str, tuple[str, list[Signature]]] = {}
    for library in LIBRARIES:
        for signature in read_signatures(args.table, library):
            functions.setdefault(signature.name, (library, []))[1].append(signature)
    functions = dict(sorted(functions.items()))
    enums = [
        " ".join([name, *(f"{value}={label}" for value, label in values.items())])
        for name, values in read_enums(args.table).items()
    ]
    (args.output / "index.cpp").write_text(index_source(functions, enums))
    exports = (f"EXPORT {name}, {i}\n" for i, name in enumerate(functions))
    (args.output / "exports.inc").write_text("".join(exports) + f"ROUTES {len(functions)}\n")


if __name__ == "__main__":
    main()
