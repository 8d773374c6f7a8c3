#include "ptx/lower/meeting_point.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "base/text.hpp"
#include "ptx/instruction.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

// Each is tested for at every meeting. Real kernels have a handful.
constexpr std::size_t kMostErrands = 256;

// A lane's errand is the number of an instruction, from 1, or 0 to leave the kernel.
constexpr std::string_view kMeetingStart = R"({
.reg .pred %gpushim_ready, %gpushim_same, %gpushim_test, %gpushim_in_p, %gpushim_out_p;
.reg .b32 %gpushim_errand, %gpushim_members, %gpushim_place, %gpushim_live, %gpushim_left;
.reg .b32 %gpushim_leader, %gpushim_theirs, %gpushim_group, %gpushim_in<3>, %gpushim_out;
.reg .b64 %gpushim_in_d;
activemask.b32 %gpushim_live;
mov.u32 %gpushim_place, 0;
setp.eq.u32 %gpushim_ready, 0, 0;
)";

constexpr std::string_view kMeetingReturn = R"(__gpushim_go_on:
@!%gpushim_ready bra __gpushim_meet;
brx.idx %gpushim_place, __gpushim_places;
__gpushim_place_0:
)";

// The first trap is for a compiler that has not made the warp reconverge here. The second is for
// lanes that would wait for each other for ever on any GPU.
constexpr std::string_view kMeeting = R"(
mov.u32 %gpushim_errand, 0;
__gpushim_meet:
activemask.b32 %gpushim_left;
setp.ne.b32 %gpushim_test, %gpushim_left, %gpushim_live;
@%gpushim_test trap;
setp.ne.u32 %gpushim_test, %gpushim_errand, 0;
vote.sync.ballot.b32 %gpushim_live, %gpushim_test, %gpushim_left;
@!%gpushim_test exit;
mov.b32 %gpushim_left, %gpushim_live;
setp.ne.u32 %gpushim_ready, 0, 0;
__gpushim_next_group:
bfind.u32 %gpushim_leader, %gpushim_left;
shfl.sync.idx.b32 %gpushim_theirs, %gpushim_errand, %gpushim_leader, 31, %gpushim_live;
setp.eq.u32 %gpushim_same, %gpushim_theirs, %gpushim_errand;
shfl.sync.idx.b32 %gpushim_theirs, %gpushim_members, %gpushim_leader, 31, %gpushim_live;
setp.eq.and.u32 %gpushim_same, %gpushim_theirs, %gpushim_members, %gpushim_same;
vote.sync.ballot.b32 %gpushim_group, %gpushim_same, %gpushim_live;
and.b32 %gpushim_theirs, %gpushim_theirs, %gpushim_live;
setp.eq.and.u32 %gpushim_same, %gpushim_theirs, %gpushim_group, %gpushim_same;
or.pred %gpushim_ready, %gpushim_ready, %gpushim_same;
xor.b32 %gpushim_left, %gpushim_left, %gpushim_group;
setp.ne.b32 %gpushim_test, %gpushim_left, 0;
@%gpushim_test bra __gpushim_next_group;
vote.sync.any.pred %gpushim_test, %gpushim_ready, %gpushim_live;
@!%gpushim_test trap;
)";

// Without .sync, shfl and vote take whichever lanes are there.
bool is_meeting(const Statement& s) {
  return s.kind == Statement::Kind::kInstruction &&
         (s.is_any("bar", "barrier") || (s.is_any("shfl", "vote", "match", "redux", "elect") &&
                                         s.opcode.find("sync") != std::string_view::npos));
}

// A jump cannot enter a scope, so one that holds a meeting is opened up and its registers renamed.
std::optional<std::string> opened_scope(std::string_view inside, std::size_t number) {
  std::set<std::string_view> own;
  Scanner statements(inside);
  for (Statement s; (s = next_statement(statements)).kind != Statement::Kind::kEnd;) {
    if (s.kind == Statement::Kind::kInstruction || s.is_any(".loc", ".pragma") || s.text == ";")
      continue;
    if (!s.is(".reg") || s.operands.find('<') != std::string_view::npos) return std::nullopt;
    for (const std::string_view name : identifiers_in(s.operands)) own.insert(name);
  }
  std::string text;
  const char* copied = inside.data();
  Scanner tokens(inside);
  for (std::string_view token; !(token = tokens.next()).empty();) {
    if (!own.contains(token.substr(0, token.find('.')))) continue;
    text.append(copied, token.begin()) += fmt::format("%gpushim_scope{}_", number);
    copied = token.begin() + token.starts_with('%');
  }
  return text.append(copied, inside.end());
}

std::optional<std::string> with_meetings_outside_scopes(std::string_view body) {
  std::string text;
  const char* copied = body.data() + body.find('{') + 1;
  Scanner scanner({copied, body.end() - 1});
  const char* start = nullptr;
  int depth = 0;
  bool meets = false;
  for (Statement s; (s = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
    if (s.is_any("mma", "wmma", "ldmatrix", "stmatrix", "movmatrix")) return std::nullopt;
    if (s.kind == Statement::Kind::kOpen && depth++ == 0) start = s.text.data();
    meets = depth > 0 && (meets || is_meeting(s));
    if (s.kind != Statement::Kind::kClose || --depth > 0 || !meets) continue;
    const auto opened = opened_scope({start + 1, s.text.begin()}, text.size() + (start - copied));
    if (!opened) return std::nullopt;
    text.append(copied, start) += *opened;
    copied = scanner.position();
    meets = false;
  }
  return text.append(copied, body.end() - 1);
}

class MeetingPoint {
 public:
  std::optional<std::string> rewrite(std::string_view statements) && {
    const char* copied = statements.data();
    Scanner scanner(statements);
    for (Statement s; (s = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
      const bool leaves = s.kind == Statement::Kind::kInstruction && s.is_any("ret", "exit");
      if (!leaves && !is_meeting(s)) continue;
      text_.append(copied, s.text.begin());
      copied = scanner.position();
      const std::string guard =
          s.guard.empty() ? "" : fmt::format("{}{} ", s.negated ? "@!" : "@", s.guard);
      if (leaves) {
        text_ += fmt::format("mov.u32 %gpushim_errand, 0;\n{}bra __gpushim_meet;", guard);
      } else if (!send_to_meeting(s)) {
        return std::nullopt;
      }
    }
    text_.append(copied, statements.end());

    std::string body =
        fmt::format("{}__gpushim_places: .branchtargets __gpushim_place_0", kMeetingStart);
    for (std::size_t place = 1; place <= places_; ++place)
      body += fmt::format(", __gpushim_place_{}", place);
    body += fmt::format(";\n{}{}{}", kMeetingReturn, text_, kMeeting);
    for (std::size_t i = 0; i < errands_.size(); ++i) {
      body += fmt::format(
          "setp.eq.and.u32 %gpushim_test, %gpushim_errand, {}, %gpushim_ready;\n"
          "@%gpushim_test {}\n",
          i + 1, errands_[i]);
    }
    return body + "bra __gpushim_go_on;\n}";
  }

 private:
  bool send_to_meeting(const Statement& s) {
    Instruction in = Instruction::parse(s);
    const bool is_barrier = s.is_any("bar", "barrier") && !in.has("warp");
    const std::size_t first = s.is_any("bar", "barrier") && !in.has("red") ? 0 : 1;
    const std::size_t end = in.operands.size() - (is_barrier ? 0 : 1);
    if (in.operands.size() <= first || end > first + 3 || errands_.size() == kMostErrands)
      return false;
    ++places_;
    if (!s.guard.empty())
      text_ +=
          fmt::format("{}{} bra __gpushim_past_{};\n", s.negated ? "@" : "@!", s.guard, places_);
    text_ += fmt::format("mov.b32 %gpushim_members, {};\n", is_barrier ? "-1" : in.operands.back());
    if (!is_barrier) in.operands.back() = "%gpushim_members";
    for (std::size_t i = first; i < end; ++i) {
      const bool is_predicate = s.is("vote") || (is_barrier && first == 1 && i + 1 == end);
      // A barrier whose number is in a register would make ptxas reserve all sixteen.
      if (is_predicate || !is_barrier || is_identifier(in.operands[i]))
        in.operands[i] = take_along(in.operands[i],
                                    is_predicate    ? 1
                                    : in.has("b64") ? 64
                                                    : 32,
                                    i - first);
    }
    const std::string results = first == 1 ? bring_back(in) : "";
    // All spellings of a barrier are one.
    if (is_barrier)
      in.opcode = "barrier" + in.without("cta|aligned").opcode.substr(in.name().size());
    const std::size_t errand = std::ranges::find(errands_, in.text()) - errands_.begin();
    if (errand == errands_.size()) errands_.push_back(in.text());
    text_ += fmt::format(
        "mov.u32 %gpushim_errand, {};\n"
        "mov.u32 %gpushim_place, {};\n"
        "bra __gpushim_meet;\n"
        "__gpushim_place_{}:\n"
        "{}",
        errand + 1, places_, places_, results);
    if (!s.guard.empty()) text_ += fmt::format("__gpushim_past_{}:\n", places_);
    return true;
  }

  // Copies a source to the register that the meeting reads, and names that.
  std::string take_along(std::string_view source, int bits, std::size_t index) {
    const bool negated = source.starts_with('!');
    std::string name = bits == 1    ? "%gpushim_in_p"
                       : bits == 64 ? "%gpushim_in_d"
                                    : fmt::format("%gpushim_in{}", index);
    text_ += fmt::format("{} {}, {};\n",
                         negated     ? "not.pred"
                         : bits == 1 ? "mov.pred"
                                     : fmt::format("mov.b{}", bits),
                         name, source.substr(negated));
    return name;
  }

  // Gives the instruction the meeting's destinations, and returns what copies them to its own.
  static std::string bring_back(Instruction& in) {
    const std::vector<std::string_view> own = split(in.operands[0], '|');
    const bool is_predicate = in.has("pred");
    std::string copies;
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (own[i] == "_") continue;
      copies += i == 1 || is_predicate ? fmt::format("mov.pred {}, %gpushim_out_p;\n", own[i])
                                       : fmt::format("mov.b32 {}, %gpushim_out;\n", own[i]);
    }
    const bool has_two = one_of(in.name(), "shfl|elect") || (in.name() == "match" && in.has("all"));
    in.operands[0] = is_predicate ? "%gpushim_out_p"
                     : has_two    ? "%gpushim_out|%gpushim_out_p"
                                  : "%gpushim_out";
    return copies;
  }

  std::string text_;
  std::vector<std::string> errands_;
  std::size_t places_ = 0;
};

}  // namespace

std::optional<std::string> with_one_meeting_point(std::string_view body) {
  const auto statements = with_meetings_outside_scopes(body);
  return statements ? MeetingPoint().rewrite(*statements) : std::nullopt;
}

}  // namespace gpushim::ptx
