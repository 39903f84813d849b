#include "emulator/code/decoder.h"

#include <algorithm>

#include "emulator/base/text.h"

namespace kgen::emulator {

using Kind = ptx::Operand::Kind;

Decoder::Decoder(Builder& builder, const ptx::Instruction& syntax)
    : builder_(builder), syntax_(syntax), modifiers_(split(syntax.opcode, '.')) {
  mnemonic_ = modifiers_.front();
  modifiers_.erase(modifiers_.begin());
  if (syntax.guard) {
    instruction.is_guarded = true;
    instruction.guard = source(*syntax.guard, ptx::kPred, Width::kExact);
  }
}

void Decoder::refuse(std::string_view why) const {
  throw ptx::Error{syntax_.line, concat(syntax_.opcode, ": ", why)};
}

void Decoder::require_sm(int sm, bool arch_specific) const {
  const ptx::Module& module = builder_.module();
  if (module.sm < sm || (arch_specific && !module.arch_specific)) {
    refuse(concat("needs .target sm_", sm, arch_specific ? "a" : ""));
  }
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

void Decoder::expect(std::string_view modifier) { expect_one_of({modifier}); }

std::optional<int> Decoder::take_one_of(std::initializer_list<std::string_view> choices) {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    const auto* choice = std::find(choices.begin(), choices.end(), *modifier);
    if (choice == choices.end()) continue;
    modifiers_.erase(modifier);
    return static_cast<int>(choice - choices.begin());
  }
  return std::nullopt;
}

int Decoder::expect_one_of(std::initializer_list<std::string_view> choices) {
  if (const auto choice = take_one_of(choices)) return *choice;
  std::string list;
  for (std::string_view choice : choices) list += concat(list.empty() ? "." : " or .", choice);
  refuse(concat("supported only with ", list));
}

std::string_view Decoder::take_prefixed(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix) && take(modifier)) return modifier;
  }
  return {};
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto type = ptx::type_named(modifier); type && take(modifier)) return *type;
  }
  refuse("the type is missing or not supported");
}

std::optional<Type> Decoder::peek_type() const {
  for (auto modifier = modifiers_.rbegin(); modifier != modifiers_.rend(); ++modifier) {
    if (const auto type = ptx::type_named(*modifier)) return type;
  }
  return std::nullopt;
}

Space Decoder::take_space() {
  constexpr Space kSpaces[] = {Space::kGlobal, Space::kShared, Space::kShared,
                               Space::kShared, Space::kParam,  Space::kParam,
                               Space::kParam,  Space::kLocal,  Space::kConst};
  const auto choice = take_one_of({"global", "shared", "shared::cta", "shared::cluster", "param",
                                   "param::entry", "param::func", "local", "const"});
  return choice ? kSpaces[*choice] : Space::kGeneric;
}

const ptx::Operand* Decoder::peek() const {
  return next_operand_ < syntax_.operands.size() ? &syntax_.operands[next_operand_] : nullptr;
}

bool Decoder::next_is_predicate() const {
  return next_is(Kind::kName) && find(*peek()).type == ptx::kPred;
}

const ptx::Operand& Decoder::next() {
  if (!peek()) refuse("too few operands");
  return syntax_.operands[next_operand_++];
}

const Symbol& Decoder::find(const ptx::Operand& operand) const {
  if (operand.kind != Kind::kName) refuse("an operand has the wrong form");
  const Symbol* symbol = builder_.find(operand.name);
  if (!symbol) refuse(concat(operand.name, " is not declared, or not supported"));
  return *symbol;
}

Operand Decoder::register_operand(const ptx::Operand& operand, Type type, Width width) const {
  const Symbol& symbol = find(operand);
  if (symbol.kind != Symbol::Kind::kRegister || operand.value != 0) {
    refuse(concat(operand.name, " is not a register"));
  }
  const uint8_t has = storage_bytes(symbol.type);
  const uint8_t needs = storage_bytes(type);
  if (has != needs && !(width == Width::kAtLeast && has == 8 && needs == 4)) {
    refuse(concat(operand.name, " has the wrong size"));
  }
  if (operand.negated && type != ptx::kPred) refuse("only a predicate can be negated");
  return {.offset = static_cast<uint32_t>(symbol.value), .bytes = has, .negated = operand.negated};
}

Operand Decoder::source(const ptx::Operand& operand, Type type, Width width) const {
  if (operand.is_number()) return builder_.constant(operand.bits_as(type), type);
  if (operand.kind == Kind::kList && operand.items.size() == 1) {
    return source(operand.items[0], type, width);
  }
  if (operand.name == "WARP_SZ") return builder_.constant(kWarpSize, type);
  const Symbol& symbol = find(operand);
  if (symbol.kind != Symbol::Kind::kVariable) return register_operand(operand, type, width);
  return builder_.constant(symbol.value + operand.value, type, symbol.is_dynamic_shared);
}

void Decoder::add(Operand operand) {
  builder_.kernel().operands.push_back(operand);
  ++instruction.num_operands;
}

const Operand& Decoder::decoded(int index) const {
  return builder_.kernel().operands.end()[index - instruction.num_operands];
}

void Decoder::write(const ptx::Operand& operand, Type type, Width width) {
  if (operand.negated) refuse("a result cannot be negated");
  Operand decoded =
      operand.is_sink() ? builder_.new_register(type) : register_operand(operand, type, width);
  decoded.written = true;
  add(decoded);
}

void Decoder::read(const ptx::Operand& operand, Type type, Width width) {
  add(source(operand, type, width));
}

void Decoder::read_constant(uint64_t bits, Type type) { add(builder_.constant(bits, type)); }

void Decoder::write_with_predicate(Type type) {
  const ptx::Operand& operand = next();
  const bool is_pair = operand.kind == Kind::kPair;
  write(is_pair ? operand.items[0] : operand, type);
  write(is_pair ? operand.items[1] : ptx::Operand::sink(), ptx::kPred);
}

std::vector<ptx::Operand> Decoder::vector_items(size_t length) {
  const ptx::Operand& operand = next();
  auto items = operand.kind == Kind::kVector ? operand.items : std::vector{operand};
  if (items.size() != length) refuse(concat("expected a vector of ", length));
  return items;
}

void Decoder::write_vector(Type type, size_t length, Width width) {
  for (const ptx::Operand& item : vector_items(length)) write(item, type, width);
}

void Decoder::read_vector(Type type, size_t length, Width width) {
  for (const ptx::Operand& item : vector_items(length)) read(item, type, width);
}

Displacement Decoder::address(Space space) {
  const ptx::Operand& operand = next();
  if (operand.items.size() != 1) refuse("expected an address");
  return address(operand, space);
}

Displacement Decoder::address(const ptx::Operand& operand, Space space) {
  if (operand.kind != Kind::kAddress || operand.items.empty()) refuse("expected an address");
  if (space == Space::kConst) space = Space::kGlobal;
  if ((space == Space::kGlobal || space == Space::kGeneric) && instruction.site == 0) {
    instruction.site = builder_.new_site();
  }
  ptx::Operand base = operand.items[0];
  Displacement displacement{static_cast<int64_t>(base.value), space};
  base.value = 0;
  if (base.kind == Kind::kInteger) {
    read_constant(0, ptx::kB64);
    return displacement;
  }
  const Symbol& symbol = find(base);
  if (symbol.kind != Symbol::Kind::kVariable) {
    add(register_operand(base, ptx::kB32, Width::kAtLeast));
    return displacement;
  }
  const bool is_argument = space == Space::kParam && symbol.space == Space::kLocal;
  if (space != Space::kGeneric && space != symbol.space && !is_argument) {
    refuse(concat(base.name, " is in another state space"));
  }
  add(builder_.constant(0, ptx::kB64, symbol.is_dynamic_shared));
  return {static_cast<int64_t>(operand.items[0].value + symbol.value), symbol.space};  // wraps
}

uint64_t Decoder::immediate() {
  const ptx::Operand& operand = next();
  if (operand.kind != Kind::kInteger) refuse("expected a whole number");
  return operand.value;
}

uint32_t Decoder::label(Symbol::Kind kind) {
  const ptx::Operand& operand = next();
  const Symbol& symbol = find(operand);
  if (symbol.kind != kind) refuse(concat(operand.name, " is not a label"));
  return static_cast<uint32_t>(symbol.value);
}

Instruction Decoder::finish() {
  if (!modifiers_.empty()) refuse(concat("unknown or unsupported modifier .", modifiers_.front()));
  if (peek()) refuse("too many operands");
  if (instruction.flow == Flow::kNext && !instruction.handler) refuse("the type is not supported");
  return instruction;
}

}  // namespace kgen::emulator
