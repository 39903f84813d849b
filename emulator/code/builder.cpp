#include "emulator/code/builder.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "emulator/base/arithmetic.h"
#include "emulator/base/text.h"
#include "emulator/code/decoder.h"
#include "emulator/code/passes.h"

namespace kgen::emulator {
namespace {

constexpr uint32_t kMaxLocalBytes = 512 << 10;
constexpr uint32_t kMaxParameterBytes = 32764;

std::optional<SpecialRegister> special_named(std::string_view name) {
  static constexpr std::pair<std::string_view, Special> kWithAxis[] = {
      {"%tid", Special::kThread},
      {"%ntid", Special::kBlockExtent},
      {"%ctaid", Special::kBlock},
      {"%nctaid", Special::kGridExtent},
      {"%clusterid", Special::kCluster},
      {"%nclusterid", Special::kGridClusters},
      {"%cluster_ctaid", Special::kBlockInCluster},
      {"%cluster_nctaid", Special::kClusterExtent}};
  static constexpr std::pair<std::string_view, Special> kScalars[] = {
      {"%laneid", Special::kLane},
      {"%warpid", Special::kWarp},
      {"%smid", Special::kSm},
      {"%nsmid", Special::kNumSms},
      {"%lanemask_eq", Special::kLanesEqual},
      {"%lanemask_lt", Special::kLanesBelow},
      {"%lanemask_le", Special::kLanesUpTo},
      {"%lanemask_gt", Special::kLanesAbove},
      {"%lanemask_ge", Special::kLanesFrom},
      {"%dynamic_smem_size", Special::kDynamicSharedBytes},
      {"%cluster_ctarank", Special::kRank},
      {"%cluster_nctarank", Special::kNumRanks},
      {"%is_explicit_cluster", Special::kIsExplicitCluster}};
  for (const auto& [spelling, what] : kScalars) {
    if (name == spelling) return SpecialRegister{what, 0};
  }
  if (!name.ends_with(".x") && !name.ends_with(".y") && !name.ends_with(".z")) return std::nullopt;
  for (const auto& [spelling, what] : kWithAxis) {
    if (name.substr(0, name.size() - 2) == spelling)
      return SpecialRegister{what, name.back() - 'x'};
  }
  return std::nullopt;
}

// Appends a variable to a segment of `used` bytes, and returns its offset.
uint32_t reserve(const ptx::Variable& variable, uint32_t& used, uint32_t limit,
                 const char* segment) {
  const uint64_t offset = round_up(used, variable.alignment);
  if (offset + variable.bytes > limit) {
    throw ptx::Error{variable.line,
                     concat(variable.name, " brings the kernel's ", segment, " to ",
                            offset + variable.bytes, " bytes; the limit is ", limit)};
  }
  used = static_cast<uint32_t>(offset + variable.bytes);
  return static_cast<uint32_t>(offset);
}

}  // namespace

std::unique_ptr<Kernel> Builder::build(const ModuleContext& module, const ptx::Function& entry) {
  Builder builder(module, entry);
  builder.add_scope(entry.body);
  builder.add_instruction({.line = entry.line, .opcode = "ret"});
  builder.finish();
  return std::move(builder.kernel_);
}

Builder::Builder(const ModuleContext& module, const ptx::Function& entry)
    : module_(module), kernel_(std::make_unique<Kernel>()), scopes_(2) {
  kernel_->name = entry.name;
  kernel_->sm = module.syntax.sm;
  kernel_->bounds = entry.bounds;
  kernel_->source = module.source;
  scopes_.front().symbols[kCarryFlag] = place({.type = ptx::kPred});
  for (const ptx::Variable& parameter : entry.parameters) {
    const uint32_t offset =
        reserve(parameter, kernel_->parameter_bytes, kMaxParameterBytes, "parameters");
    kernel_->parameters.push_back({offset, static_cast<uint32_t>(parameter.bytes)});
    scopes_.back().symbols[parameter.name] = {.space = Space::kParam, .value = offset};
  }
}

void Builder::add_scope(const ptx::Scope& scope) {
  scopes_.emplace_back();
  declare_labels(scope);
  for (const auto& statement : scope.statements) {
    if (const auto* instruction = std::get_if<ptx::Instruction>(&statement)) {
      add_instruction(*instruction);
    } else if (const auto* variable = std::get_if<ptx::Variable>(&statement)) {
      Names& names = scopes_.back();
      (variable->name_range ? names.ranges : names.symbols)[variable->name] = place(*variable);
    } else if (const auto* label = std::get_if<ptx::Label>(&statement)) {
      if (!label->branch_targets.empty()) continue;
      const Symbol& symbol = scopes_.back().symbols[label->name];
      if (symbol.kind != Symbol::Kind::kLabel) continue;  // hidden by a variable of its name
      label_positions_[symbol.value] = static_cast<uint32_t>(kernel_->code.size());
    } else {
      add_scope(std::get<ptx::Scope>(statement));
    }
  }
  scopes_.pop_back();
}

// Labels can be used before they are defined.
void Builder::declare_labels(const ptx::Scope& scope) {
  for (const auto& statement : scope.statements) {
    const auto* label = std::get_if<ptx::Label>(&statement);
    if (!label || !label->branch_targets.empty()) continue;
    scopes_.back().symbols[label->name] = {.kind = Symbol::Kind::kLabel, .value = new_label()};
  }
  for (const auto& statement : scope.statements) {
    const auto* table = std::get_if<ptx::Label>(&statement);
    if (!table || table->branch_targets.empty()) continue;
    std::vector<uint32_t> labels;
    for (std::string_view name : table->branch_targets) {
      const Symbol* target = find(name);
      if (!target || target->kind != Symbol::Kind::kLabel) {
        throw ptx::Error{table->line, concat("there is no label ", name)};
      }
      labels.push_back(static_cast<uint32_t>(target->value));
    }
    scopes_.back().symbols[table->name] = {.kind = Symbol::Kind::kBranchTable,
                                           .value = kernel_->branch_tables.size()};
    kernel_->branch_tables.push_back(std::move(labels));
  }
}

Symbol Builder::place(const ptx::Variable& variable) {
  if (variable.name_range && variable.space != Space::kRegister) {
    throw ptx::Error{variable.line, concat(variable.name, "<N> is supported only for registers")};
  }
  switch (variable.space) {
    case Space::kRegister:
      if (variable.name_range) {
        return {.kind = Symbol::Kind::kRegisterRange,
                .type = variable.type,
                .value = variable.name_range};
      }
      return {.kind = Symbol::Kind::kRegister, .type = variable.type, .value = num_registers_++};
    case Space::kShared:
      if (variable.bytes == 0) {
        dynamic_shared_alignment_ = std::max(dynamic_shared_alignment_, variable.alignment);
        return {.space = Space::kShared, .value = kSharedBase, .is_dynamic_shared = true};
      }
      return {.space = Space::kShared,
              .value = kSharedBase + reserve(variable, kernel_->static_shared_bytes,
                                             kDefaultSharedBytes, "static shared memory")};
    case Space::kLocal:
    case Space::kParam:  // of a call
      return {.space = Space::kLocal,
              .value = reserve(variable, kernel_->local_bytes, kMaxLocalBytes, "local memory")};
    default:
      const auto address = module_.global_addresses.find(variable.name);
      if (address == module_.global_addresses.end()) {
        throw ptx::Error{variable.line, concat("declare ", variable.name, " outside the kernel")};
      }
      return {.space = Space::kGlobal, .value = address->second};
  }
}

void Builder::add_instruction(const ptx::Instruction& syntax) {
  if (syntax.opcode == "call" || syntax.opcode == "call.uni") return inline_call(syntax);
  Decoder decoder(*this, syntax);
  module_.decode(decoder);
  kernel_->code.push_back(decoder.finish());
  kernel_->origins.push_back({syntax.line, syntax.location});
}

// The callee's parameters become other names for the caller's, which are in local memory.
void Builder::inline_call(const ptx::Instruction& call) {
  const auto refuse = [&](const auto&... why) { return ptx::Error{call.line, concat(why...)}; };
  const auto name = std::find_if(call.operands.begin(), call.operands.end(), [](const auto& item) {
    return item.kind == ptx::Operand::Kind::kName;
  });
  if (name == call.operands.end() || call.guard) throw refuse("this form of call is not supported");
  const auto& functions = module().functions;
  const auto callee = std::find_if(functions.begin(), functions.end(), [&](const auto& function) {
    return function.name == name->name && !function.is_kernel;
  });
  if (callee == functions.end())
    throw refuse("cannot call ", name->name, ": it is not in the module");
  for (const Call& outer : calls_) {
    if (outer.callee == &*callee) throw refuse("cannot call ", name->name, " recursively");
  }

  Names aliases;
  const auto bind = [&](const std::vector<ptx::Variable>& formals, const ptx::Operand* actuals) {
    if (formals.size() != (actuals ? actuals->items.size() : 0)) {
      throw refuse("this call does not match ", name->name);
    }
    for (size_t i = 0; i < formals.size(); ++i) {
      const Symbol* actual = find(actuals->items[i].name);
      if (!actual || actual->space != Space::kLocal) throw refuse("arguments must be .param");
      aliases.symbols[formals[i].name] = *actual;
    }
  };
  bind(callee->results, name == call.operands.begin() ? nullptr : &name[-1]);
  bind(callee->parameters, name + 1 == call.operands.end() ? nullptr : &name[1]);

  calls_.push_back({&*callee, new_label(), scopes_.size()});
  scopes_.push_back(std::move(aliases));
  add_scope(callee->body);
  label_positions_[calls_.back().return_label] = static_cast<uint32_t>(kernel_->code.size());
  calls_.pop_back();
  scopes_.pop_back();
}

std::optional<uint32_t> Builder::return_label() const {
  return calls_.empty() ? std::nullopt : std::optional(calls_.back().return_label);
}

const Symbol* Builder::find(std::string_view name) {
  const size_t outermost = calls_.empty() ? 1 : calls_.back().first_scope;
  for (size_t scope = scopes_.size(); scope-- > outermost;) {
    if (const Symbol* symbol = find_in(scopes_[scope], name)) return symbol;
  }
  if (const Symbol* symbol = find_in(scopes_.front(), name)) return symbol;
  return find_in_module(name);
}

// The members of a range such as %r<900> are made when first used.
const Symbol* Builder::find_in(Names& names, std::string_view name) {
  if (const auto known = names.symbols.find(name); known != names.symbols.end()) {
    return &known->second;
  }
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto range = names.ranges.find(name.substr(0, digits));
  uint64_t index = UINT64_MAX;
  std::from_chars(name.data() + digits, name.data() + name.size(), index);
  if (range == names.ranges.end() || index >= range->second.value) return nullptr;
  return &(names.symbols[name] = {.kind = Symbol::Kind::kRegister,
                                  .type = range->second.type,
                                  .value = num_registers_++});
}

// A kernel pays only for the module's shared variables that it names.
const Symbol* Builder::find_in_module(std::string_view name) {
  auto& symbols = scopes_.front().symbols;
  for (const ptx::Variable& variable : module().variables) {
    if (variable.name == name) return &(symbols[name] = place(variable));
  }
  auto special = special_named(name);
  if (!special) return nullptr;
  const Type type = special->what == Special::kIsExplicitCluster ? ptx::kPred : ptx::kB32;
  special->operand = new_register(type);
  kernel_->special_registers.push_back(*special);
  return &(symbols[name] = {
               .kind = Symbol::Kind::kRegister, .type = type, .value = special->operand.offset});
}

Operand Builder::new_register(Type type) {
  return {.offset = num_registers_++, .bytes = storage_bytes(type)};
}

Operand Builder::constant(uint64_t bits, Type type, bool is_dynamic_shared) {
  const uint8_t bytes = storage_bytes(type);
  if (type == ptx::kPred) bits = bits ? kAllLanes : 0;
  std::vector<Row>& rows = kernel_->constants;
  const auto [entry, is_new] =
      constants_.try_emplace({bits, bytes, is_dynamic_shared}, rows.size() * sizeof(Row));
  if (is_new) rows.resize(rows.size() + (bytes == 8 ? 2 : 1));
  return {.offset = entry->second, .is_constant = true, .bytes = bytes};
}

uint16_t Builder::new_site() { return num_sites_ == UINT16_MAX ? 0 : ++num_sites_; }

uint32_t Builder::new_label() {
  label_positions_.push_back(0);
  return static_cast<uint32_t>(label_positions_.size() - 1);
}

void Builder::finish() {
  Kernel& kernel = *kernel_;
  kernel.static_shared_bytes =
      round_up(kSharedBase + kernel.static_shared_bytes, dynamic_shared_alignment_) - kSharedBase;
  if (kernel.static_shared_bytes > kDefaultSharedBytes) {
    throw ptx::Error{
        kernel.origins.back().ptx_line,
        concat("aligning the dynamic shared memory brings the static to ",
               kernel.static_shared_bytes, " bytes; the limit is ", kDefaultSharedBytes)};
  }

  for (const auto& [key, offset] : constants_) {
    const auto [bits, bytes, is_dynamic_shared] = key;
    const uint64_t value = bits + (is_dynamic_shared ? kernel.static_shared_bytes : 0);
    const size_t size = bytes == 8 ? 8 : 4;
    auto* lanes = reinterpret_cast<std::byte*>(kernel.constants.data()) + offset;
    for (int lane = 0; lane < kWarpSize; ++lane) std::memcpy(lanes + lane * size, &value, size);
  }

  const Operand* operands = kernel.operands.data();
  for (Instruction& instruction : kernel.code) {
    instruction.operands = operands;
    operands += instruction.num_operands;
    if (instruction.flow == Flow::kBranch)
      instruction.target = label_positions_[instruction.target];
  }
  for (auto& table : kernel.branch_tables) {
    for (uint32_t& target : table) target = label_positions_[target];
  }

  const std::vector<uint32_t> block_starts = find_basic_blocks(kernel);
  rank_for_reconvergence(kernel, block_starts);
  assign_registers(kernel, num_registers_, block_starts);
}

}  // namespace kgen::emulator
