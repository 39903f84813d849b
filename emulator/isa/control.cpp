// Control flow (PTX ISA 9.7.12), traps and sleep.
#include "emulator/isa/instruction_set.h"
#include "emulator/machine/block.h"

namespace kgen::emulator {
namespace {

void branch_to(Decoder& decoder, uint32_t label) {
  decoder.instruction.flow = Flow::kBranch;
  decoder.instruction.target = label;
  decoder.instruction.issue_slots = decoder.instruction.is_guarded;  // ptxas lays out code anew
}

void decode_branch(Decoder& decoder) {
  decoder.take("uni");
  branch_to(decoder, decoder.label(Symbol::Kind::kLabel));
}

void decode_indexed_branch(Decoder& decoder) {
  decoder.expect("idx");
  decoder.take("uni");
  decoder.read(ptx::kB32);
  decoder.instruction.flow = Flow::kIndexedBranch;
  decoder.instruction.target = decoder.label(Symbol::Kind::kBranchTable);
}

void decode_return(Decoder& decoder) {
  decoder.take("uni");
  const auto caller = decoder.builder().return_label();
  if (caller && decoder.mnemonic() == "ret") return branch_to(decoder, *caller);
  decoder.instruction.flow = Flow::kExit;
}

Mask trap(Warp& warp, const Instruction& instruction, Mask active) {
  warp.block.fail(Hazard::kTrap, "the kernel gives up",
                  {warp.party(first_lane(active), "traps", instruction)});
}

Mask sleep(Warp& warp, const Instruction&, Mask) {
  warp.is_polling = true;
  return kDone;
}

void decode_sleep(Decoder& decoder) {
  decoder.expect("u32");
  decoder.read(ptx::kB32);
  decoder.instruction.handler = sleep;
}

}  // namespace

void add_control(InstructionTable& table) {
  constexpr auto kTrap = [](Decoder& decoder) { decoder.instruction.handler = trap; };
  table.insert({
      {"bra", decode_branch},
      {"brx", decode_indexed_branch},
      {"ret", decode_return},
      {"exit", decode_return},
      {"trap", kTrap},
      {"brkpt", kTrap},
      {"nanosleep", decode_sleep},
  });
}

}  // namespace kgen::emulator
