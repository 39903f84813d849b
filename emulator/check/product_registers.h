// Checks a warp's use of the registers that wgmma reads and writes (PTX ISA 9.7.15.7): none may be
// touched while its product is in flight, and wgmma.fence must follow other accesses to them.
//
// A plain move is not an access, since ptxas gives both registers one home: the copy inherits the
// state of the original.
#pragma once

#include <cstdint>
#include <vector>

#include "emulator/code/kernel.h"

namespace kgen::emulator {

class ProductRegisters {
 public:
  void reset(uint32_t num_rows) {
    states_.assign(num_rows, {});
    num_fences_ = 0;
  }

  void fence() { ++num_fences_; }
  // The instruction's first operands are the accumulators, and the next are A, if in registers.
  void issue(const Warp& warp, const Instruction& product, int num_accumulators, int num_a);
  void check_use(const Warp& warp, const Instruction& instruction);

 private:
  struct Access {
    const Instruction* by = nullptr;
    uint32_t num_fences = 0;  // that the warp had passed
  };
  struct State {
    const Instruction* product = nullptr;
    uint32_t group = 0;        // of that product
    uint8_t accumulators = 0;  // how many it has if this is one of them, else 0
    Access written;
    Access read;
  };

  State* state_of(const Operand& operand);
  void check_move(const Warp& warp, const Instruction& move);
  void report_in_flight(const Warp& warp, const Instruction& instruction, const char* verb,
                        const State& state) const;
  void check_fenced(const Warp& warp, const Instruction& product, const Access& access) const;

  std::vector<State> states_;
  uint32_t num_fences_ = 0;
};

}  // namespace kgen::emulator
