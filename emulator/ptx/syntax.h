// PTX as it is written. All string views point into the text that was parsed.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace kgen::emulator::ptx {

// PTX that is malformed, or that the emulator does not implement.
struct Error {
  int line;
  std::string message;
};

enum class Space : uint8_t { kGeneric, kRegister, kGlobal, kConst, kShared, kLocal, kParam };

struct Type {
  enum Kind : uint8_t { kPredicate, kBits, kUnsigned, kSigned, kFloat, kBrainFloat };

  Kind kind = kBits;
  uint8_t bytes = 0;

  bool is_float() const { return kind == kFloat || kind == kBrainFloat; }
  bool is_half() const { return is_float() && bytes == 2; }
  bool is_integer() const { return kind == kBits || kind == kUnsigned || kind == kSigned; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kPred{Type::kPredicate, 0};
inline constexpr Type kB16{Type::kBits, 2}, kB32{Type::kBits, 4}, kB64{Type::kBits, 8};
inline constexpr Type kF16{Type::kFloat, 2}, kBf16{Type::kBrainFloat, 2};
inline constexpr Type kF32{Type::kFloat, 4}, kF64{Type::kFloat, 8};

std::optional<Type> type_named(std::string_view name);  // without the dot

struct Operand {
  enum class Kind : uint8_t {
    kName,     // name + value
    kInteger,  // value
    kFloat32,  // value holds the bits
    kFloat64,
    kAddress,  // [items], of which the first may be name + value
    kVector,   // {items}
    kList,     // (items)
    kPair,     // item|item
  };

  Kind kind = Kind::kInteger;
  bool negated = false;  // !name
  std::string_view name;
  uint64_t value = 0;
  std::vector<Operand> items;

  // Stands for a result that is not wanted.
  static Operand sink() { return {.kind = Kind::kName, .name = "_"}; }
  bool is_sink() const { return name == sink().name; }
  bool is_number() const {
    return kind == Kind::kInteger || kind == Kind::kFloat32 || kind == Kind::kFloat64;
  }
  // A number's bits when it is used as `type`.
  uint64_t bits_as(Type type) const;
};

struct Variable {
  int line = 0;
  Space space = Space::kRegister;
  Type type;
  std::string_view name;
  uint32_t name_range = 0;  // %r<N> declares %r0 to %r(N-1)
  uint32_t alignment = 1;
  uint64_t bytes = 0;  // 0 for an array of unstated length
  std::vector<Operand> initializer;
};

struct Instruction {
  int line = 0;
  int location = -1;  // index into Module::locations
  std::optional<Operand> guard;
  std::string_view opcode;  // with its modifiers
  std::vector<Operand> operands;
};

struct Label {
  int line = 0;
  std::string_view name;
  std::vector<std::string_view> branch_targets;  // if it names a table for brx.idx
};

struct Scope {
  std::vector<std::variant<Instruction, Label, Variable, Scope>> statements;
};

// The directives between a kernel's parameters and its body. 0 means not given.
struct LaunchBounds {
  std::array<uint32_t, 3> required_block{};
  std::array<uint32_t, 3> required_cluster{};
  bool needs_cluster = false;
  uint32_t max_cluster_blocks = 0;
  uint32_t max_threads = 0;
  uint32_t min_blocks_per_sm = 0;
  uint32_t max_registers = 0;
};

struct Function {
  int line = 0;
  bool is_kernel = false;
  std::string_view name;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  LaunchBounds bounds;
  Scope body;
};

// One .loc directive.
struct Location {
  int file;
  int line;
  int inlined_at;  // index of the caller's location, or -1
};

struct Module {
  int sm = 0;                  // 90 for sm_90 and sm_90a
  bool arch_specific = false;  // the `a`
  std::vector<Variable> variables;
  std::vector<Function> functions;  // those with a body
  std::vector<Location> locations;
  std::map<int, std::string_view> files;
};

Module parse(std::string_view text);  // throws Error

}  // namespace kgen::emulator::ptx
