#include "emulator/check/product_registers.h"

#include "emulator/base/text.h"
#include "emulator/machine/block.h"

namespace kgen::emulator {

ProductRegisters::State* ProductRegisters::state_of(const Operand& operand) {
  const size_t row = operand.offset / sizeof(Row);
  return !operand.is_constant && row < states_.size() ? &states_[row] : nullptr;
}

void ProductRegisters::issue(const Warp& warp, const Instruction& product, int num_accumulators,
                             int num_a) {
  if (num_fences_ == 0 && warp.block.wants(Hazard::kWgmmaFence, product)) {
    warp.block.report(Hazard::kWgmmaFence, "a warp's first wgmma must follow a wgmma.fence",
                      {warp.party(-1, "issues it", product)});
  }
  for (int i = 0; i < num_accumulators + num_a; ++i) {
    State* state = state_of(product.operands[i]);
    if (!state) continue;
    const auto accumulators = static_cast<uint8_t>(i < num_accumulators ? num_accumulators : 0);
    // Products of one shape may accumulate in the same registers, and any may share an A.
    if (state->group > warp.products.completed && state->accumulators != accumulators) {
      report_in_flight(warp, product, "uses it in another role or shape", *state);
    }
    check_fenced(warp, product, state->written);
    if (accumulators) check_fenced(warp, product, state->read);
    *state = {&product, warp.products.committed + 1, accumulators};
  }
}

void ProductRegisters::check_use(const Warp& warp, const Instruction& instruction) {
  if (instruction.role == Role::kProduct) return;
  if (instruction.role == Role::kMove) return check_move(warp, instruction);
  for (int i = 0; i < instruction.num_operands; ++i) {
    const Operand& operand = instruction.operands[i];
    State* state = state_of(operand);
    if (!state) continue;
    if (state->group > warp.products.completed && (operand.written || state->accumulators)) {
      report_in_flight(warp, instruction, operand.written ? "writes it" : "reads it", *state);
    }
    (operand.written ? state->written : state->read) = {&instruction, num_fences_};
  }
}

void ProductRegisters::check_move(const Warp& warp, const Instruction& move) {
  State* to = state_of(move.operands[0]);
  const State* from = state_of(move.operands[1]);
  if (!to) return;
  const State copy = from ? *from : State{};
  const bool is_in_flight = to->group > warp.products.completed;
  if (is_in_flight && copy.group <= warp.products.completed) {
    report_in_flight(warp, move, "writes it", *to);
  }
  // A copy of an A register is free to change, since a product only reads the original.
  *to = copy.accumulators ? copy : State{.written = copy.written};
}

void ProductRegisters::report_in_flight(const Warp& warp, const Instruction& instruction,
                                        const char* verb, const State& state) const {
  if (!warp.block.wants(Hazard::kRegisterInFlight, instruction)) return;
  warp.block.report(
      Hazard::kRegisterInFlight,
      concat(state.accumulators ? "an accumulator" : "an A register",
             " is touched before wgmma.wait_group has retired its product"),
      {warp.party(-1, verb, instruction), warp.party(-1, "issued the product", *state.product)});
}

void ProductRegisters::check_fenced(const Warp& warp, const Instruction& product,
                                    const Access& access) const {
  if (!access.by || access.num_fences != num_fences_ ||
      !warp.block.wants(Hazard::kWgmmaFence, product)) {
    return;
  }
  warp.block.report(
      Hazard::kWgmmaFence,
      "no wgmma.fence stands between an access to a register and the product that uses it",
      {warp.party(-1, "issues the product", product),
       warp.party(-1, "accessed the register", *access.by)});
}

}  // namespace kgen::emulator
