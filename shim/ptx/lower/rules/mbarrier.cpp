// mbarrier: its later forms on sm_80, and the whole object before that. The object is opaque, so
// the emulation has its own layout: the pending count in the low word, and in the high word the
// expected count with the phase in bit 31. A state is the object before the arrival.
#include "ptx/lower/rule.hpp"
#include "ptx/lower/rules/values.hpp"

namespace gpushim::ptx {
namespace {

std::string space_of(const Instruction& in) { return in.dotted("shared*"); }

void initialise(const Instruction& in, Emitter& out) {
  out.emit(R"(
    mov.b32 #r_count, $1;
    mov.b64 #d_object, {#r_count,#r_count};
    st$space.b64 $0, #d_object;)",
           {{"space", space_of(in)}});
}

void arrive(const Instruction& in, Emitter& out) {
  out.note_slow("mbarrier");
  const std::string count = in.operands.size() > 2 ? in.operands[2] : "1";
  out.emit(R"(
    membar.cta;
    ld.volatile$space.b64 #d_seen, $1;
    #L_retry:
    mov.b64 #d_old, #d_seen;
    mov.b64 {#r_pending,#r_expected}, #d_old;
    sub.u32 #r_expected, #r_expected, $dropped;
    sub.u32 #r_pending, #r_pending, $count;
    setp.eq.u32 #p_complete, #r_pending, 0;
    @#p_complete and.b32 #r_pending, #r_expected, 0x7fffffff;
    @#p_complete xor.b32 #r_expected, #r_expected, 0x80000000;
    mov.b64 #d_new, {#r_pending,#r_expected};
    atom$space.cas.b64 #d_seen, $1, #d_old, #d_new;
    setp.ne.b64 #p_lost, #d_seen, #d_old;
    @#p_lost bra #L_retry;)",
           {{"space", space_of(in)},
            {"count", count},
            {"dropped", in.has("arrive_drop") ? count : "0"}});
  if (out.operand(0) != "_") out.emit("mov.b64 $0, #d_old;");
}

void test_phase(const Instruction& in, Emitter& out) {
  out.emit(in.has("parity") ? "shl.b32 #r_awaited, $2, 31;"
                            : "mov.b64 {#r_pending,#r_awaited}, $2;");
  out.emit(R"(
    ld.volatile$space.b64 #d_object, $1;
    mov.b64 {#r_pending,#r_phase}, #d_object;
    xor.b32 #r_phase, #r_phase, #r_awaited;
    setp.lt.s32 $0, #r_phase, 0;
    membar.cta;)",
           {{"space", space_of(in)}});
}

void pending_count(const Instruction& /*in*/, Emitter& out) { out.emit("cvt.u32.u64 $0, $1;"); }

// The copies are complete already. Without .noinc the arrival only undoes its own increment.
void arrive_after_copies(const Instruction& in, Emitter& out) {
  out.emit(in.has("noinc") ? "mbarrier.arrive$space.b64 _, $0;" : "membar.cta;",
           {{"space", space_of(in)}});
}

// The defaults are release and acquire within the block, which is the whole cluster before sm_90.
void default_order(const Instruction& in, Emitter& out) {
  if (in.has("cluster") && out.sm() >= 90) return out.refuse("its scope needs a newer driver");
  out.emit(in.without("relaxed|release|acquire|cta|cluster"));
}

void relaxed_as_ordered(const Instruction& in, Emitter& out) {
  out.emit(in.with("relaxed", in.has("test_wait|try_wait") ? "acquire" : "release"));
}

// try_wait may give up at any time, so also at once.
void try_once(const Instruction& in, Emitter& out) {
  out.emit("$test $0, $1, $2;", {{"test", in.with("try_wait", "test_wait").opcode}});
}

// All but the last of a thread's arrivals cannot complete the phase.
void arrive_in_two_steps(const Instruction& in, Emitter& out) {
  out.emit(R"(
    sub.u32 #r_others, $2, 1;
    setp.ne.u32 #p_others, #r_others, 0;
    @#p_others mbarrier.$arrive.noComplete$space.b64 #d_state, $1, #r_others;
    mbarrier.$arrive$space.b64 $0, $1;)",
           {{"arrive", in.find("arrive|arrive_drop")}, {"space", space_of(in)}});
}

void name_the_sink(const Instruction& in, Emitter& out) {
  if (out.operand(0) != "_") return out.keep();
  Instruction named = in;
  named.operands[0] = "#d_state";
  out.emit(named);
}

constexpr Needs kMbarrier = {80, {7, 0}};

constexpr Rule kMbarrierRules[] = {
    {"mbarrier init", kMbarrier, initialise},
    {"mbarrier inval", kMbarrier, drop},
    {"mbarrier arrive|arrive_drop", kMbarrier, arrive},
    {"mbarrier test_wait|try_wait", kMbarrier, test_phase},
    {"mbarrier pending_count", kMbarrier, pending_count},
    {"cp mbarrier.arrive", kMbarrier, arrive_after_copies},
    {"mbarrier relaxed arrive|arrive_drop|test_wait|try_wait", {90, {8, 6}}, relaxed_as_ordered},
    {"mbarrier cluster", {90, {8, 0}}, default_order},
    {"mbarrier release|acquire", {80, {8, 0}}, default_order},
    {"mbarrier try_wait", {90, {7, 8}}, try_once},
    {"mbarrier arrive|arrive_drop !noComplete =3", {90, {7, 8}}, arrive_in_two_steps},
    {"mbarrier arrive|arrive_drop", {80, {7, 1}}, name_the_sink},
    {"mbarrier parity", {80, {7, 1}}, nullptr, "waiting by parity needs PTX 7.1"},
};

}  // namespace

Rules mbarrier_rules() { return kMbarrierRules; }

}  // namespace gpushim::ptx
