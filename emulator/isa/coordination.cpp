// What coordinates warps or launches without a barrier: fences, griddepcontrol and setmaxnreg.
#include "emulator/base/text.h"
#include "emulator/isa/instruction_set.h"
#include "emulator/isa/lanewise.h"
#include "emulator/isa/strong_access.h"

namespace kgen::emulator {
namespace {

Mask fence_memory(Warp& warp, const Instruction&, Mask) {
  memory_fence(warp);
  return kDone;
}

Mask fence_async_proxy(Warp& warp, const Instruction&, Mask) {
  warp.block.order.proxy_fence(warp.index);
  return kDone;
}

Mask fence_mbarrier_init(Warp& warp, const Instruction&, Mask) {
  warp.block.mbarriers.fence_initializations(warp);
  return kDone;
}

void decode_fence(Decoder& decoder) {
  Handler& handler = decoder.instruction.handler;
  handler = do_nothing;
  if (decoder.take("proxy")) {
    if (decoder.take("alias")) return;
    decoder.require_sm(90);
    if (decoder.expect_one_of({"async", "tensormap::generic"}) == 0) {
      if (decoder.take_space() != Space::kGlobal) handler = fence_async_proxy;
    } else if (take_ordering(decoder).acquires) {
      decoder.address(Space::kGeneric);
      decoder.immediate();
    }
    return;
  }
  if (decoder.take("mbarrier_init")) {
    decoder.require_sm(90);
    for (const char* modifier : {"release", "cluster"}) decoder.expect(modifier);
    handler = fence_mbarrier_init;
    return;
  }
  decoder.take_one_of({"sc", "gl"});
  handler = fence_memory;
  take_ordering(decoder);
}

// Launches never overlap here, so these two matter only to the hazard checks.
Mask wait_for_prerequisites(Warp& warp, const Instruction&, Mask active) {
  warp.block.launch_checker.wait(warp, active);
  return kDone;
}

Mask launch_dependents(Warp& warp, const Instruction&, Mask active) {
  warp.block.launch_checker.launch_dependents(warp, active);
  return kDone;
}

void decode_grid_dependency(Decoder& decoder) {
  decoder.require_sm(90);
  const bool waits = decoder.expect_one_of({"launch_dependents", "wait"});
  decoder.instruction.handler = waits ? wait_for_prerequisites : launch_dependents;
}

// The warps of a block trade registers through a pool that starts empty.
Mask set_register_limit(Warp& warp, const Instruction& instruction, Mask active) {
  if (active != warp.live_lanes()) return active;
  const auto wanted = instruction.options<uint32_t>();
  const bool increases = instruction.role == Role::kRegisterRequest;
  if (increases ? wanted < warp.register_limit : wanted > warp.register_limit) {
    warp.block.fail(Hazard::kRegisterBudget,
                    concat("setmaxnreg cannot ", increases ? "increase " : "decrease ",
                           warp.register_limit, " registers to ", wanted),
                    {warp.party(-1, "asks for that", instruction)});
  }
  uint32_t& spare = warp.block.spare_registers;
  if (wanted > warp.register_limit + spare) return active;
  spare = spare + warp.register_limit - wanted;
  warp.register_limit = wanted;
  warp.block.note_progress();
  return kDone;
}

void decode_set_register_limit(Decoder& decoder) {
  decoder.require_sm(90, true);
  if (decoder.expect_one_of({"dec", "inc"})) decoder.instruction.role = Role::kRegisterRequest;
  for (const char* modifier : {"sync", "aligned", "u32"}) decoder.expect(modifier);
  const uint64_t count = decoder.immediate();
  if (count < 24 || count > 256 || count % 8 != 0) {
    decoder.refuse("the count must be a multiple of 8 from 24 to 256");
  }
  decoder.instruction.set_options(static_cast<uint32_t>(count));
  decoder.instruction.handler = set_register_limit;
}

}  // namespace

void add_coordination(InstructionTable& table) {
  table.insert({
      {"fence", decode_fence},
      {"membar", decode_fence},
      {"griddepcontrol", decode_grid_dependency},
      {"setmaxnreg", decode_set_register_limit},
  });
}

}  // namespace kgen::emulator
