#include <span>

#include "emulator/code/passes.h"

namespace kgen::emulator {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

struct Register {
  uint8_t bytes = 0;
  uint32_t block = kNone;
  uint32_t last_use = 0;
  bool is_temporary = false;  // written before it is read, and used in one basic block only
  bool feeds_product = false;
  uint32_t offset = kNone;
};

std::span<const Operand> operands_of(const Instruction& instruction) {
  return {instruction.operands, instruction.num_operands};
}

void find_lifetimes(const Kernel& kernel, const std::vector<uint32_t>& block_starts,
                    std::vector<Register>& registers) {
  for (uint32_t index = 0, block = 0; index < kernel.code.size(); ++index) {
    if (index == block_starts[block + 1]) ++block;
    const Instruction& instruction = kernel.code[index];
    const auto use = [&](const Operand& operand) {
      if (operand.is_constant) return;
      Register& reg = registers[operand.offset];
      if (reg.block == kNone) {
        reg = {.bytes = operand.bytes, .block = block};
        reg.is_temporary = operand.written && !instruction.is_guarded;
      }
      if (reg.block != block) reg.is_temporary = false;
      reg.last_use = index;
      if (instruction.role == Role::kProduct && operand.bytes == 4) reg.feeds_product = true;
    };
    if (instruction.is_guarded) use(instruction.guard);
    for (const bool written : {false, true}) {
      for (const Operand& operand : operands_of(instruction)) {
        if (operand.written == written) use(operand);
      }
    }
  }
}

// ptxas gives a register and its copies one home, so the checks must follow values through moves.
void spread_through_moves(const Kernel& kernel, std::vector<Register>& registers) {
  for (bool changed = true; changed;) {
    changed = false;
    for (const Instruction& move : kernel.code) {
      if (move.role != Role::kMove || move.operands[1].is_constant) continue;
      Register& to = registers[move.operands[0].offset];
      Register& from = registers[move.operands[1].offset];
      if (to.feeds_product == from.feeds_product) continue;
      to.feeds_product = from.feeds_product = changed = true;
    }
  }
}

class RegisterFile {
 public:
  uint32_t take(uint8_t bytes) {
    if (bytes != 0) return take_rows(bytes / 4);
    if (next_predicate_ % sizeof(Row) == 0) next_predicate_ = take_rows(1);
    return (next_predicate_ += sizeof(Mask)) - sizeof(Mask);
  }

  uint32_t borrow(uint8_t bytes) {
    std::vector<uint32_t>& spare = spare_[bytes / 4];
    if (spare.empty()) return take(bytes);
    const uint32_t offset = spare.back();
    spare.pop_back();
    return offset;
  }

  void give_back(const Register& reg) { spare_[reg.bytes / 4].push_back(reg.offset); }
  uint32_t rows() const { return rows_; }

 private:
  uint32_t take_rows(uint32_t count) { return ((rows_ += count) - count) * sizeof(Row); }

  uint32_t rows_ = 0;
  uint32_t next_predicate_ = 0;
  std::vector<uint32_t> spare_[3];
};

}  // namespace

void assign_registers(Kernel& kernel, uint32_t num_registers,
                      const std::vector<uint32_t>& block_starts) {
  std::vector<Register> registers(num_registers);
  find_lifetimes(kernel, block_starts, registers);
  spread_through_moves(kernel, registers);

  RegisterFile file;
  for (Register& reg : registers) {
    if (!reg.feeds_product) continue;
    reg.is_temporary = false;
    reg.offset = file.take(reg.bytes);
  }
  kernel.product_rows = file.rows();

  const auto offset_of = [&](const Operand& operand) {
    Register& reg = registers[operand.offset];
    if (reg.offset == kNone) {
      reg.offset = reg.is_temporary ? file.borrow(operand.bytes) : file.take(operand.bytes);
    }
    return reg.offset;
  };
  for (SpecialRegister& special : kernel.special_registers) {
    registers[special.operand.offset].is_temporary = false;
    special.operand.offset = offset_of(special.operand);
  }

  std::vector<Register*> dying;
  Operand* next_operand = kernel.operands.data();
  for (Instruction& instruction : kernel.code) {
    const auto assign = [&](Operand& operand) {
      if (operand.is_constant) return;
      Register& reg = registers[operand.offset];
      operand.offset = offset_of(operand);
      instruction.touches_product_registers |= reg.feeds_product;
      if (reg.is_temporary && reg.last_use == kernel.index_of(instruction)) {
        reg.is_temporary = false;
        dying.push_back(&reg);
      }
    };
    if (instruction.is_guarded) assign(instruction.guard);
    for (int i = 0; i < instruction.num_operands; ++i) assign(*next_operand++);
    for (const Register* reg : dying) file.give_back(*reg);
    dying.clear();
  }
  kernel.register_rows = file.rows();
}

}  // namespace kgen::emulator
