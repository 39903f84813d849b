// The grammar of PTX ISA chapters 4 (syntax), 5 (variables) and 11 (directives).
#include <algorithm>
#include <bit>
#include <charconv>

#include "emulator/base/text.h"
#include "emulator/ptx/lexer.h"
#include "emulator/ptx/syntax.h"

namespace kgen::emulator::ptx {
namespace {

using Kind = Operand::Kind;

constexpr int kMaxNesting = 200;
constexpr uint64_t kMaxVariableBytes = uint64_t{1} << 32;

std::optional<Space> space_named(std::string_view directive) {
  if (directive == ".reg") return Space::kRegister;
  if (directive == ".global") return Space::kGlobal;
  if (directive == ".const") return Space::kConst;
  if (directive == ".shared") return Space::kShared;
  if (directive == ".local") return Space::kLocal;
  if (directive == ".param") return Space::kParam;
  return std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  Module module() {
    in_.expect(".version");
    in_.next();
    in_.expect(".target");
    target();
    in_.expect(".address_size");
    in_.expect("64");
    while (!in_.peek().empty()) top_level_statement();
    return std::move(module_);
  }

 private:
  void target() {
    const std::string_view name = in_.peek();
    if (!name.starts_with("sm_")) in_.fail_expecting("a target such as sm_90a");
    std::from_chars(name.data() + 3, name.data() + name.size(), module_.sm);
    module_.arch_specific = name.ends_with('a');
    in_.next();
    if (in_.accept(",")) in_.expect("debug");
  }

  void top_level_statement() {
    if (in_.accept(".visible") || in_.accept(".extern") || in_.accept(".weak") || annotation()) {
      return;
    }
    if (in_.accept(".section")) {
      while (!in_.peek().empty() && in_.peek() != "}") in_.next();
      in_.expect("}");
    } else if (in_.peek() == ".entry" || in_.peek() == ".func") {
      function();
    } else if (space_named(in_.peek())) {
      declaration([&](Variable variable) { module_.variables.push_back(std::move(variable)); });
    } else {
      in_.fail_expecting("a kernel, a function or a variable");
    }
  }

  // The directives that do not change what code does.
  bool annotation() {
    if (in_.accept(".loc")) {
      location();
    } else if (in_.accept(".file")) {
      const int index = static_cast<int>(integer());
      if (!in_.peek().starts_with('"')) in_.fail_expecting("a file name");
      const std::string_view quoted = in_.next();
      module_.files[index] = quoted.substr(1, quoted.size() - 2);
      while (in_.accept(",")) integer();
    } else if (in_.accept(".pragma")) {
      do in_.next();
      while (in_.accept(","));
      in_.expect(";");
    } else {
      return false;
    }
    return true;
  }

  // `inlined_at` repeats the position of an earlier .loc, which may itself be inlined.
  void location() {
    const auto position = [&] {
      return std::array{static_cast<int>(integer()), static_cast<int>(integer()),
                        static_cast<int>(integer())};
    };
    const auto add = [&](const std::array<int, 3>& at, int caller) {
      module_.locations.push_back({at[0], at[1], caller});
      return latest_location_[at] = static_cast<int>(module_.locations.size()) - 1;
    };
    const auto here = position();
    int caller = -1;
    if (in_.accept(",")) {
      in_.expect("function_name");
      in_.next();
      if (in_.accept("+")) integer();
      in_.expect(",");
      in_.expect("inlined_at");
      const auto call = position();
      const auto known = latest_location_.find(call);
      caller = known != latest_location_.end() ? known->second : add(call, -1);
    }
    location_ = add(here, caller);
  }

  void function() {
    Function function{.line = in_.line()};
    function.is_kernel = in_.next() == ".entry";
    if (!function.is_kernel) function.results = parameters();
    function.name = in_.expect_name();
    function.parameters = parameters();
    while (in_.peek().starts_with('.')) launch_bound(function.bounds);
    if (in_.accept(";")) return;
    location_ = -1;
    function.body = scope(0);
    module_.functions.push_back(std::move(function));
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> list;
    if (!in_.accept("(") || in_.accept(")")) return list;
    do {
      if (in_.peek() != ".param") in_.fail_expecting(".param");
      list.push_back(declarator(variable_head()));
    } while (in_.accept(","));
    in_.expect(")");
    return list;
  }

  void launch_bound(LaunchBounds& bounds) {
    const auto extents = [&] {
      std::array<uint32_t, 3> extent = {1, 1, 1};
      size_t axis = 0;
      do extent[axis++] = static_cast<uint32_t>(integer());
      while (axis < 3 && in_.accept(","));
      return extent;
    };
    if (in_.accept(".reqntid")) {
      bounds.required_block = extents();
    } else if (in_.accept(".maxntid")) {
      const auto most = extents();
      bounds.max_threads = most[0] * most[1] * most[2];
    } else if (in_.accept(".reqnctapercluster")) {
      bounds.required_cluster = extents();
    } else if (in_.accept(".minnctapersm")) {
      bounds.min_blocks_per_sm = static_cast<uint32_t>(integer());
    } else if (in_.accept(".maxnreg")) {
      bounds.max_registers = static_cast<uint32_t>(integer());
    } else if (in_.accept(".maxclusterrank")) {
      bounds.max_cluster_blocks = static_cast<uint32_t>(integer());
    } else if (in_.accept(".explicitcluster")) {
      bounds.needs_cluster = true;
    } else if (!in_.accept(".noreturn") && !annotation()) {
      in_.fail(concat("unknown directive ", in_.peek()));
    }
  }

  // The state space, alignment and type, which the names of one declaration share.
  Variable variable_head() {
    Variable variable{.line = in_.line()};
    variable.space = *space_named(in_.next());
    bool describes_pointee = false;
    std::optional<Type> type;
    while (in_.peek().starts_with('.')) {
      if (in_.accept(".align")) {
        const uint64_t alignment = integer();
        if (!std::has_single_bit(alignment) || alignment > 65536) in_.fail("bad alignment");
        if (!describes_pointee) variable.alignment = static_cast<uint32_t>(alignment);
      } else if (in_.accept(".ptr")) {
        describes_pointee = true;
        if (space_named(in_.peek())) in_.next();
      } else {
        type = in_.peek() == ".f16x2" ? kB32 : type_named(in_.peek().substr(1));
        if (!type) in_.fail(concat("unknown type or attribute ", in_.peek()));
        in_.next();
      }
    }
    if (!type) in_.fail_expecting("a type");
    variable.type = *type;
    variable.bytes = type->bytes;
    variable.alignment = std::max<uint32_t>(variable.alignment, type->bytes);
    return variable;
  }

  Variable declarator(Variable variable) {
    variable.name = in_.expect_name();
    if (in_.accept("<")) {
      variable.name_range = static_cast<uint32_t>(integer());
      in_.expect(">");
    }
    while (in_.accept("[")) {
      const uint64_t length = in_.peek() == "]" ? 0 : integer();
      if (length >= kMaxVariableBytes || (variable.bytes *= length) >= kMaxVariableBytes) {
        in_.fail(concat(variable.name, " is too large"));
      }
      in_.expect("]");
    }
    if (in_.accept("=")) {
      flatten(operand(0), variable.initializer);
      variable.bytes = std::max(variable.bytes, variable.initializer.size() * variable.type.bytes);
    }
    return variable;
  }

  static void flatten(Operand value, std::vector<Operand>& into) {
    if (value.kind != Kind::kVector) return into.push_back(std::move(value));
    for (Operand& item : value.items) flatten(std::move(item), into);
  }

  template <typename Add>
  void declaration(Add add) {
    const Variable head = variable_head();
    do add(declarator(head));
    while (in_.accept(","));
    in_.expect(";");
  }

  Scope scope(int depth) {
    if (depth > kMaxNesting) in_.fail("scopes are nested too deeply");
    Scope result;
    in_.expect("{");
    while (!in_.accept("}")) {
      if (in_.peek() == "{") {
        result.statements.emplace_back(scope(depth + 1));
      } else if (space_named(in_.peek())) {
        declaration(
            [&](Variable variable) { result.statements.emplace_back(std::move(variable)); });
      } else if (!annotation() && !in_.accept(";")) {
        label_or_instruction(result);
      }
    }
    return result;
  }

  void label_or_instruction(Scope& into) {
    Instruction instruction{.line = in_.line(), .location = location_};
    if (in_.accept("@")) instruction.guard = operand(0);
    if (!in_.at_name()) in_.fail_expecting("an instruction");
    instruction.opcode = in_.next();
    if (!instruction.guard && in_.accept(":")) {
      Label label{.line = instruction.line, .name = instruction.opcode};
      if (in_.accept(".branchtargets")) {
        do label.branch_targets.push_back(in_.expect_name());
        while (in_.accept(","));
      }
      into.statements.emplace_back(std::move(label));
      return;
    }
    instruction.operands = operands_until(";", 0);
    into.statements.emplace_back(std::move(instruction));
  }

  std::vector<Operand> operands_until(std::string_view closer, int depth) {
    std::vector<Operand> list;
    if (in_.accept(closer)) return list;
    list.reserve(4);
    do list.push_back(operand(depth));
    while (in_.accept(","));
    in_.expect(closer);
    return list;
  }

  Operand operand(int depth) {
    if (depth > kMaxNesting) in_.fail("operands are nested too deeply");
    if (in_.accept("[")) return {.kind = Kind::kAddress, .items = operands_until("]", depth + 1)};
    if (in_.accept("{")) return {.kind = Kind::kVector, .items = operands_until("}", depth + 1)};
    if (in_.accept("(")) return {.kind = Kind::kList, .items = operands_until(")", depth + 1)};
    Operand result;
    const bool negated = in_.accept("!");
    if (negated || in_.at_name()) {
      result = {.kind = Kind::kName, .negated = negated, .name = in_.expect_name()};
    } else {
      result = number();
    }
    while (in_.accept("+") || in_.peek() == "-") result.value += integer();
    if (!in_.accept("|")) return result;
    return {.kind = Kind::kPair, .items = {std::move(result), operand(depth + 1)}};
  }

  Operand number() {
    const bool negative = in_.accept("-");
    if (!in_.at_number()) in_.fail_expecting("a number");
    std::string_view digits = in_.peek();
    const char radix =
        digits.size() > 2 && digits[0] == '0' ? static_cast<char>(digits[1] | 0x20) : '\0';
    Operand result{.kind = radix == 'f'   ? Kind::kFloat32
                           : radix == 'd' ? Kind::kFloat64
                                          : Kind::kInteger};
    if (digits.ends_with('U')) digits.remove_suffix(1);
    const char* end = digits.data() + digits.size();
    std::from_chars_result parsed{};
    if (radix == 'x' || radix == 'f' || radix == 'd' || radix == 'b') {
      parsed = std::from_chars(digits.data() + 2, end, result.value, radix == 'b' ? 2 : 16);
    } else if (digits.find_first_of(".eE") != std::string_view::npos) {
      double value = 0;
      parsed = std::from_chars(digits.data(), end, value);
      result = {.kind = Kind::kFloat64, .value = std::bit_cast<uint64_t>(value)};
    } else {
      parsed = std::from_chars(digits.data(), end, result.value, digits[0] == '0' ? 8 : 10);
    }
    if (parsed.ec != std::errc{} || parsed.ptr != end) in_.fail_expecting("a number");
    in_.next();
    if (negative && result.kind == Kind::kInteger) result.value = 0 - result.value;
    if (negative && result.kind == Kind::kFloat32) result.value ^= uint64_t{1} << 31;
    if (negative && result.kind == Kind::kFloat64) result.value ^= uint64_t{1} << 63;
    return result;
  }

  uint64_t integer() {
    const Operand result = number();
    if (result.kind != Kind::kInteger) in_.fail("expected a whole number");
    return result.value;
  }

  Lexer in_;
  Module module_;
  int location_ = -1;
  std::map<std::array<int, 3>, int> latest_location_;
};

}  // namespace

Module parse(std::string_view text) { return Parser(text).module(); }

}  // namespace kgen::emulator::ptx
