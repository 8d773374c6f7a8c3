#include "statements.hpp"

#include <map>

#include "base/text.hpp"
#include "ptx/instruction.hpp"
#include "ptx/support.hpp"
#include "ptx/words.hpp"

namespace gpushim::mixed {
namespace {

using Rows = std::vector<std::vector<std::string>>;

Rows spelled(std::initializer_list<std::string_view> patterns) {
  Rows rows;
  for (const std::string_view pattern : patterns) rows.push_back(ptx::expand(pattern));
  return rows;
}

// Makes every NaN in `name` the same one, with instructions that no rule replaces.
std::string settle_nan(const std::string& name, std::string_view type) {
  if (type == "f32" || type == "f64") {
    return fmt::format("setp.nan.{} %q, {}, {}; @%q mov.{} {}, 1.0;", type, name, name, type, name);
  }
  if (type.ends_with("x2")) {
    type.remove_suffix(2);
    return fmt::format(
        "{{ .reg .b16 low, high; mov.b32 {{low,high}}, {};{}{}mov.b32 {}, {{low,high}}; }}", name,
        settle_nan("low", type), settle_nan("high", type), name);
  }
  return fmt::format("and.b16 %th, {}, 0x7fff; setp.gt.u16 %q, %th, {}; @%q mov.b16 {}, 0x7fff;",
                     name, type == "f16" ? "0x7c00" : "0x7f80", name);
}

// The manual leaves open which NaN these give, and a replacement may give another.
std::string after(const std::string& form) {
  ptx::Scanner scanner(form);
  const ptx::Instruction in = ptx::Instruction::parse(ptx::next_statement(scanner));
  if (ptx::one_of(in.name(), "neg|abs")) return settle_nan(in.operands[0], in.type());
  if (ptx::one_of(in.opcode, "cvt.f32.bf16|cvt.ftz.f32.bf16|cvt.f64.bf16")) {
    return settle_nan(in.operands[0], in.types().front());
  }
  return {};
}

// Every listed form that works on registers alone and is exact.
Rows scalar_rows() {
  std::map<int, std::vector<std::string>> by_line;
  for (const ptx::Form& form : ptx::read_forms()) {
    if (!ptx::one_of(form.section, "Conversions|Floating*|Comparisons|Integers") ||
        form.text.find("approx") != form.text.npos || form.text.starts_with("{ .reg .f16")) {
      continue;
    }
    by_line[form.line].push_back(
        form.text[0] == '{' ? form.text : fmt::format("@ {}{}", form.text, after(form.text)));
  }
  Rows rows;
  for (auto& [line, forms] : by_line) rows.push_back(std::move(forms));
  return rows;
}

// From a whole number to a multiple of 1/16, which hides the error that the manual allows.
std::vector<std::string> approximations() {
  std::vector<std::string> forms = ptx::expand(
      "<tanh.approx.f32 %t, %t;"
      "|cvt.rn.f16.f32 %th, %t; tanh.approx.f16 %th, %th; cvt.f32.f16 %t, %th;"
      "|cvt.rn.f16.f32 %th, %t; ex2.approx.f16 %th, %th; cvt.f32.f16 %t, %th;"
      "|cvt.rn.bf16x2.f32 %t, %t, %t; tanh.approx.bf16x2 %t, %t; shl.b32 %t, %t, 16;"
      "|cvt.rn.bf16.f32 %th, %t; ex2.approx.ftz.bf16 %th, %th; cvt.f32.bf16 %t, %th;>");
  for (std::string& form : forms) {
    form = fmt::format(
        "bfe.s32 %t, %r0, 0, 2; cvt.rn.f32.s32 %t, %t;{}mul.f32 %t, %t, 16.0; cvt.rni.s32.f32 %r1, "
        "%t;",
        form);
  }
  return forms;
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma): long patterns take several lines.
Rows access_rows() {
  return spelled({
      "@ ld.global<|.L1::no_allocate>.v8.b32 {%r0,%r1,<%r2|_>,%r3,%r4,%r5,%r6,%r7}, [%own];",
      "@ ld<|.volatile|.acquire.gpu>.global.v4.u64 {%d0,%d1,%d2,%d3}, [%own];",
      "@ st.global<|.L2::evict_last>.v8.b32 [%own], {%r0,%r1,<%r2|_>,%r3,%r4,%r5,%r6,%r7};",
      "{ .reg .b128 x; mov.b128 x, {%d0,%d1}; @ st.global.b128 [%own], x;"
      " @ ld.global.b128 x, [%own+16]; mov.b128 {%r0,%r1,%r2,%r3}, x; }",
      "@ ld.<relaxed|acquire>.<cta|cluster|gpu>.u32 %r0, [%either+4];",
      "@ st.<relaxed|release>.<cta|cluster|sys>.v2.u32 [%either+8], {%r0,%r1};",
      "createpolicy.fractional.L2::evict_last.b64 %w, 1.0;"
      "@ ld.global.nc.L2::cache_hint<|.L2::128B>.v2.u32 {%r0,%r1}, [%values], %w;",
      "@ st.shared::cta.u32 [%mine+12], %r0;",
      "and.b64 %w, %d0, 24; @ st.bulk.weak.shared::cta [%mine], %w, 0;",
      "@ <fence.sc.gpu|fence.acquire.cluster|nanosleep.u32 20|griddepcontrol.wait>;",
  });
}

Rows copy_rows() {
  return spelled({
      "@ cp.async.ca.shared.global [%mine+16], [%values+48], <4|8|16><|, %p0|, 3|, 0>;"
      "cp.async.wait_all;",
      "rem.u32 %t, %r0, 17; @ cp.async.<ca|cg>.shared.global [%mine], [%values+16], 16, %t;"
      "cp.async.commit_group; @ cp.async.cg.shared.global.L2::128B [%mine+16], [%values], 16;"
      "cp.async.commit_group; cp.async.wait_group 1; ld.shared.u32 %r1, [%mine+4];"
      "cp.async.wait_group 0;",
      "mbarrier.init.shared.b64 [%barrier], 9; mbarrier.arrive.shared.b64 _, [%barrier], 2;"
      "@ mbarrier.<arrive|arrive_drop>.release.cta.shared.b64 %w, [%barrier]<|, 3>;"
      "mbarrier.arrive.noComplete.shared.b64 %w, [%barrier], 1;"
      "mbarrier.pending_count.b64 %r0, %w; mbarrier.inval.shared.b64 [%barrier];",
  });
}

// Where threads contend, each place always gets the same addend, so that order does not matter.
Rows atomic_rows() {
  return spelled({
      "@ atom<|.acq_rel.gpu>.<global.add.noftz.f16 %h0, [%half]|global.add.noftz.bf16 %h0, [%half]"
      "|shared.add.noftz.f16 %h0, [%halfs]|shared.add.noftz.bf16 %h0, [%halfs]>, <%h0|%h1>;",
      "atom.shared.cas.b16 %h0, [%halfs], %h1, %h2; selp.b16 %h1, %h0, %h1, %p0;"
      "@ atom.shared.cas.b16 %h2, [%halfs], %h1, %h3;",
      "@ atom<|.release.cta>.add.noftz.<f16x2|bf16x2> %r0, [%either+4], <%r0|%r1>;",
      "@ red.add.noftz.<f16|bf16> [%either+<0|2>], %h0;",
      "cvt.rn.f64.s32 %w, %r0; st.f64 [%either+8], %w; cvt.rn.f64.s32 %fd1, %r1;"
      "@ atom.add.f64 %fd0, [%either+8], %fd1;",
      "@ atom.global.add.v2.f32 {%f0,%f1}, [%own+8], {%f1,%f2};",
      "@ atom.global.<add|min|max>.noftz.v2.<f16|bf16> {%h0,%h1}, [%own+4], {%h1,%h2};",
      "@ red.global.<add|min|max>.noftz.v4.<f16x2|bf16x2> [%own+16], {%r0,%r1,%r2,%r3};",
      "mov.b16 %th, 0x3c01; @ red.global.add.noftz.<f16 [%common]|f16 [%common+2]"
      "|bf16 [%common+4]|bf16 [%common+6]>, %th;",
      "mov.b32 %t, 0x3c013e80; @ atom.global.add.noftz.<f16x2 %u, [%common+8]"
      "|bf16x2 %u, [%common+12]>, %t;",
      "@ red.<global.add.f64 [%common+16], 0.1|release.cluster.add.u32 [%common+24], %r0>;",
      "@ red.global.<min.noftz.v2.f16 [%common+32]|max.noftz.v2.bf16 [%common+36]>, {%h0,%h1};",
  });
}

Rows collective_rows() {
  return spelled({
      "@ redux.sync.<add|min|max>.<u32|s32> %r0, <%r0|%r1>, %members;",
      "@ redux.sync.<and|or|xor>.b32 %r0, %r1, %members;",
      "@ redux.sync.<min|max><|.abs><|.NaN>.f32 %f0, <%f0|%f1>, %members;",
      "and.b32 %r1, %r1, <3|0x700|-1>; @ match.any.sync.b32 <%r0|%r1>, %r1, %members;",
      "and.b64 %d0, %d0, <0x100000001|0x300000000>; @ match.any.sync.b64 %r0, %d0, %members;",
      "and.b32 %r1, %r1, <0|1>; @ match.all.sync.b32 <%r0|%r1|_>|%p0, %r1, %members;",
      "and.b64 %d0, %d0, <0|0x100000000>; @ match.all.sync.b64 %r0|%p0, %d0, %members;",
      "@ elect.sync <%r0|_>|%p0, %members;",
  });
}

Rows move_rows() {
  return spelled({
      "bar.warp.sync -1; @ ldmatrix.sync.aligned.m8n8<|.trans>.<x1.shared.b16 {%r0}"
      "|x2.shared.b16 {%r0,%r1}|x4.shared.b16 {%r0,%r1,%r2,%r3}>, [%mine<|+16>]; bar.warp.sync -1;",
      "bar.warp.sync -1; @ stmatrix.sync.aligned.m8n8<|.trans>.<x1.shared.b16 [%mine], {%r0}"
      "|x4.shared.b16 [%mine+16], {%r0,%r1,%r2,%r3}>; bar.warp.sync -1;",
      "@ movmatrix.sync.aligned.m8n8.trans.b16 %r0, <%r0|%r1>;",
  });
}

Rows own_wait_rows() {
  return spelled({
      "mbarrier.init.shared.b64 [%barrier], 2; mbarrier.arrive.shared.b64 %w, [%barrier];"
      "@ mbarrier.<arrive|arrive_drop>.shared.b64 _, [%barrier];"
      "mbarrier.test_wait.shared.b64 %q, [%barrier], %w; selp.b32 %r0, %r1, %r2, %q;"
      "mbarrier.inval.shared.b64 [%barrier];",
      "mbarrier.init.shared.b64 [%barrier], 2; mbarrier.arrive.shared.b64 %w, [%barrier];"
      "@ cp.async.ca.shared.global [%mine], [%values], 8;"
      "cp.async.mbarrier.arrive.noinc.shared.b64 [%barrier];"
      "{ wait: mbarrier.<test|try>_wait.shared.b64 %q, [%barrier], %w; @!%q bra wait; }"
      "mbarrier.inval.shared.b64 [%barrier];",
  });
}

// Each thread passes a word to one of another warp.
Rows block_wait_rows() {
  return spelled({
      "mov.u32 %t, %ntid.x; setp.eq.u32 %q, %thread, 0; bar.cta.sync 0;"
      "@%q mbarrier.init.shared.b64 [barriers], %t; bar.cta.sync 0;"
      "st.shared.u32 [%mine], %r0; mbarrier.arrive<|.release.cta>.shared.b64 %w, [barriers];"
      "{ wait: mbarrier.<test|try>_wait.shared.b64 %q, [barriers], %w; @!%q bra wait; }"
      "add.u32 %u, %thread, 33; rem.u32 %u, %u, %t; mov.u32 %t, slots; mad.lo.u32 %t, %u, 32, %t;"
      "ld.shared.u32 %r1, [%t]; bar.cta.sync 0;"
      "setp.eq.u32 %q, %thread, 0; @%q mbarrier.inval.shared.b64 [barriers];",
  });
}

// NOLINTEND(bugprone-suspicious-missing-comma)

}  // namespace

const std::vector<Family>& families() {
  static const std::vector<Family> all = [] {
    Family scalar{.rows = scalar_rows(), .any_aliasing = true};
    scalar.rows.push_back(approximations());
    return std::vector<Family>{scalar,
                               scalar,
                               scalar,
                               {.rows = access_rows()},
                               {.rows = copy_rows()},
                               {.rows = atomic_rows()},
                               {.rows = collective_rows()},
                               {.rows = own_wait_rows(), .waits = true},
                               {Together::kWarp, move_rows()},
                               {Together::kWarp, product_rows()},
                               {Together::kBlock, block_wait_rows(), false, true}};
  }();
  return all;
}

}  // namespace gpushim::mixed
