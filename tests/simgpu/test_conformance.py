"""Valid PTX that compilers seldom write. It goes through the driver, so ptxas accepts each case.

A case leaves its result in r0. The values follow the PTX manual. Where a GPU differs from it, they
follow the code that ptxas makes, or ZLUDA's ptx_tests, which have been run on GPUs.
"""

import pytest

MODULE = """.version 8.3
.target sm_80
.address_size 64
{before}
.visible .entry answer(.param .u64 out) {{
  .reg .b16 h<2>; .reg .b32 r<4>; .reg .b64 d<4>; .reg .b128 q<2>; .reg .pred p;
  {body};
  ld.param.u64 d0, [out]; st.u32 [d0], r0;
}}
"""
ONES = 0xFFFFFFFF
HIGH_HALF = "mov.b64 {r1, r0}, d1"
PRIMES = ".global .u32 primes[] = {2, 3, 5, 7};"

CONSTANTS = [
    ("mov.u32 r0, 2 + 3 * 4 << 1 | 1", 29),
    ("mov.u32 r0, (1 < 2) + (2 <= 2) + (3 > 4) + (4 >= 5) + (1 == 1) + (1 != 1)", 3),
    ("mov.u32 r0, 0 || 2 && !0", 1),
    ("mov.u32 r0, 0 ? 1 : WARP_SZ > 16 ? 2 : 3", 2),
    ("mov.u32 r0, -7 / 2", -3),
    ("mov.u32 r0, -7 % 4", 1),
    ("mov.u32 r0, -8 / 2U >> 60", 7),
    ("mov.u32 r0, (-1 < 1) + 2 * (-1 < 1U)", 1),
    ("mov.u32 r0, -1 >> 60", -1),
    ("mov.u32 r0, ~0 >> 60", 15),
    ("mov.u32 r0, 0xf000000000000000 >> 60", 15),
    ("mov.u32 r0, (.s64)0xf000000000000000 >> 60", -1),
    ("mov.u32 r0, (.u64)-1 >> 60", 15),
    ("mov.f32 r0, 1.0 / 4.0 + .5 * 2.5e0", 0x3FC00000),
    ("mov.u32 r0, 1.5 < 2.0", 1),
    ("mov.f32 r0, 0d7ff8000000000000", 0x7FC00000),
    ("mov.f64 d1, 0f3f800000; mov.b64 {r0, r1}, d1", 0x3F800000),
    ("mov.b128 q0, 5; mov.b128 {d1, d2}, q0; cvt.u32.u64 r0, d1", 5),
]
OPERANDS = [
    ("mov.u32 r1, 5; mul.lo.u32 r0, r1 + 1, r1 + 2 * -1", 18),
    ("mov.u32 r1, -1; cvt.u64.u32 d1, r1 + 2;" + HIGH_HALF, 0),
    ("mov.u32 r1, 0; setp.eq.u32 p, r1 + 9, 9; selp.u32 r0, r1 + 2, 0, p", 2),
    ("ld.global.u8 r0, primes[2]", 5, PRIMES),
    ("mov.u32 r1, 3; ld.global.u32 r0, primes[r1 + -1]", 5, PRIMES),
    ("mov.u64 d1, 3; mov.u64 d2, primes[d1]; ld.global.u32 r0, [d2]", 7, PRIMES),
    ("add.u64 d1, primes + 4, 4; ld.global.u32 r0, [d1].unified", 5, PRIMES),
    ("mov.v4.u32 {r1, r2, r0, r3}, %ntid; mov.u32 r3, %ntid.r; add.u32 r0, r0, r3", 2),
    ("mov.u32 r1, %pm0; mov.u32 r0, %nctaid.w", 0),
    (".reg .b32 %envregs; mov.u32 %envregs, 4; mov.u32 r0, %envregs", 4),
    (".reg .v4 .u8 v; mov.b32 v, 0x04030201; mov.b32 r0, {v.a, v.z, v.g, v.x}", 0x01020304),
    ("cvt.s8.u32 d1, 0x180;" + HIGH_HALF, -1),
    ("mov.b64 d1, -1; cvt.rn.f32.s32 d1, -1;" + HIGH_HALF, 0),
    ("ld.global.u32 q0, primes[0]; mov.b128 {d2, d1}, q0;" + HIGH_HALF, 0, PRIMES),
    ("{ mov.u32 r0, 1; .reg .b32 r0; mov.u32 r0, 2; } add.u32 r0, r0, 0", 1),
    ("t: .branchtargets L<2>; mov.u32 r1, 1; brx.idx r1, t; L0: trap; L1: mov.u32 r0, 6", 6),
]
TABLE = ".const .u32 table[] = {4, 8}; .global .u32 offset = table;"
VARIABLES = [
    ("ld.global.u32 r0, [g+4]", 3, ".global .u32 g[2][2] = {{1}, {3}};"),
    ("ld.global.u32 r0, [g+12]", 4, ".align 16 .global .v2 .u32 g[] = {{1, 2}, {3, 4}};"),
    ("ld.global.u32 r0, [g]", 0x3D4CCCCD, ".global .f32 g[][2] = {{.05, .1}};"),
    ("ld.global.u8 r0, [g+1]", 6, ".global .u8 g[] = {0xff(1000 + 546), 0xff00(1000 + 546)};"),
    (
        "st.global.u32 [g1], 1; st.global.u32 [g0], 2; ld.global.u32 r0, [g1]",
        1,
        ".global .u32 g<2>;",
    ),
    (".shared .u32 s<2>; st.shared.u32 [s1], 1; st.shared.u32 [s0], 2; ld.shared.u32 r0, [s1]", 1),
    ("mov.u32 r1, table; ld.const.u32 r0, [r1+4]", 8, TABLE),
    ("ld.global.u32 d1, [offset]; cvta.const.u64 d1, d1; ld.u32 r0, [d1+4]", 8, TABLE),
    ("mov.u32 r0, 1", 1, ".global .texref t = {filter_mode = nearest, width = 4};"),
]
SPLIT = """.func (.reg .u32 half, .reg .pred odd) split(.reg .u32 n) {
  shr.u32 half, n, 1; and.b32 n, n, 1; setp.ne.u32 odd, n, 0; }"""
REVERSE = """.func (.reg .v4 .u32 b) reverse(.reg .v4 .u32 a) {
  mov.v4.u32 b, {a.w, a.z, a.y, a.x}; }"""
COPY = ".func (.reg .{0} b) copy(.reg .{0} a) {{ mov.{0} b, a; }}".format
NTH = """.func (.reg .u32 r) nth(.reg .u32 n, .param .align 8 .b8 rest[]) {
  .reg .u64 a; .local .u32 own; st.local.u32 [own], 0;
  mov.u64 a, rest; mad.wide.u32 a, n, 4, a; ld.local.u32 r, [a];
  ld.param.u32 n, [rest]; add.u32 r, r, n; }"""
CALLS = [
    ("call (r1, p), split, (11); selp.u32 r0, r1, 0, p", 5, SPLIT),
    ("call (r0, _), split, (8)", 4, SPLIT),
    (
        ".reg .v4 .u32 v; mov.v4.u32 v, {1, 2, 3, 4}; call (v), reverse, (v); mov.u32 r0, v.y",
        3,
        REVERSE,
    ),
    (".reg .v2 .b32 v; mov.v2.b32 v, {1, 2}; call (d1), copy, (v);" + HIGH_HALF, 2, COPY("b64")),
    (
        "mov.b128 q0, {1, 2, 3, 4}; call (q1), copy, (q0); mov.b128 {r1, r2, r3, r0}, q1",
        4,
        COPY("b128"),
    ),
    ("call (r0), copy, (1.5)", 0x3FC00000, COPY("f32")),
    (
        "mov.u32 r1, copy; add.u32 r1, r1, -1; add.u32 r1, r1, 1;"
        "t: .calltargets copy; call (r0), r1, (7), t",
        7,
        COPY("u32"),
    ),
    (".global .u64 t[] = {copy}; ld.global.u64 d1, [t]; call (r0), d1, (8), t", 8, COPY("u32")),
    (".param .align 8 .b8 a[8]; st.param.v2.u32 [a], {30, 4}; call (r0), nth, (1, a)", 34, NTH),
    (
        ".extern .func (.param .b64 r) malloc(.param .b64 n);"
        "call (d1), malloc, (4); st.u32 [d1], 3; ld.u32 r0, [d1]",
        3,
    ),
    ("alloca.u32 r1, 8; st.local.u32 [r1+4], 9; ld.local.u32 r0, [r1+4]", 9),
]
# The flag is an adder's carry, so a subtraction sets it when nothing is borrowed.
CARRIES = [
    ("sub.cc.u32 r1, 5, 3; addc.u32 r0, 0, 0", 1),
    ("sub.cc.u32 r1, 5, 0; addc.u32 r0, 0, 0", 1),
    ("sub.cc.s64 d1, 3, 5; addc.u32 r0, 0, 0", 0),
    ("add.cc.u32 r1, -1, 1; subc.u32 r0, 9, 2", 7),
    ("add.cc.u64 d1, 1, 1; subc.u32 r0, 9, 2", 6),
    ("add.cc.u32 r1, 0, 0; subc.cc.u32 r1, -1, -1; addc.u32 r0, 0, 0", 0),
    ("sub.cc.u32 r1, 0, 1; subc.cc.u64 d1, 0, 0; subc.u32 r0, 1, 0", 0),
    ("sub.cc.u32 r1, 1, 1; madc.hi.cc.s64 d1, -1, 1, 0; addc.u32 r0, 0, 0", 1),
    ("add.cc.u32 r1, -1, 1; addc.u32 r1, 0, 0; add.u32 r1, 0, 0; addc.u32 r0, 0, 0", 1),
]
ERRATA = [
    ("mov.u32 r1, 0x104; bfe.u64 d1, -1, r1, 8; cvt.u32.u64 r0, d1", 0),
    ("mov.u32 r1, 0x104; bfe.u64 d1, -1, 0, r1;" + HIGH_HALF, ONES),
    ("mov.u32 r1, 0x104; bfi.b64 d1, -1, 0, r1, 8; cvt.u32.u64 r0, d1", 0),
    ("mov.u32 r1, 0x104; bfi.b32 r0, -1, 0, r1, 8", 0xFF0),
    ("cvt.rp.ftz.f16.f32 h0, 0f00000001; cvt.u32.u16 r0, h0", 1),
    ("mul.rn.f32 r0, 0f3f7fffff, 0f00800000", 0x00800000),
    ("mul.rn.ftz.f32 r0, 0f3f7fffff, 0f00800000", 0),
    ("div.rn.ftz.f32 r0, 0f00ffffff, 2.0", 0),
    ("rcp.rp.ftz.f32 r0, 0f7e800001", 0),
]


@pytest.mark.parametrize(
    "cases",
    [CONSTANTS, OPERANDS, VARIABLES, CALLS, CARRIES, ERRATA],
    ids=["constants", "operands", "variables", "calls", "carries", "errata"],
)
def test_each_case_gives_a_gpu_s_value(probe, tmp_path, cases):
    paths = [tmp_path / f"{number}.ptx" for number in range(len(cases))]
    for path, (body, _, *before) in zip(paths, cases, strict=True):
        path.write_text(MODULE.format(body=body, before="".join(before)))
    found = probe("--gpu sm_80", "answers", *paths)
    expected = {body: value & ONES for body, value, *_ in cases}
    assert dict(zip(expected, found, strict=True)) == expected, probe.stderr


@pytest.mark.parametrize("driver", ["12.9", "13.0"])
def test_several_results_load_with_either_compiler_s_kind_of_cubin(probe, tmp_path, driver):
    source = tmp_path / "split.ptx"
    source.write_text(MODULE.format(body="call (r0, p), split, (84)", before=SPLIT))
    found = probe(f"--gpu sm_86 --driver {driver}", "module", source)
    assert (found["answer"], found["binary"]) == (42, 86)
