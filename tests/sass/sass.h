// Machine code, for the checks that the emulator cannot make: it never sees what ptxas does.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kgen::sass {

struct Instruction {
  std::string text;    // "/*01a0*/ @P0 LDS.64 R4, [R2+0x10]"
  std::string opcode;  // "LDS.64"
  bool is_guarded = false;
  std::vector<std::string> operands;
  std::vector<std::string> targets;  // the labels that it names

  // Masks of the warp's six scoreboards.
  unsigned awaits = 0;   // those that must be clear before it issues
  unsigned signals = 0;  // the one, if any, that is busy until its result is written

  // Whether the opcode is `mnemonic`, or that with more modifiers: "LDS.64" is "LDS"; "LDSM" is
  // not.
  bool is(std::string_view mnemonic) const;
};

struct Kernel {
  std::string name;
  std::vector<Instruction> instructions;
  std::map<std::string, size_t> labels;  // each with the index of the instruction after it

  int count(std::string_view mnemonic) const;
  bool uses_local_memory() const { return count("LDL") + count("STL") > 0; }
};

// The kernels of a cubin, by nvdisasm. Throws MachineError if that is missing or fails.
std::vector<Kernel> disassemble(std::string_view cubin);

// The kernels of nvdisasm's listing. Without its encodings, no instruction uses a scoreboard.
std::vector<Kernel> parse_listing(std::string_view listing);

// Describes each instruction that, on some path through the kernel, writes the A registers of an
// HGMMA that has not been waited for, or touches its accumulators other than as the next HGMMA of
// their chain. ptxas compiles the first of these in silence. All paths are taken to be possible.
std::vector<std::string> find_register_hazards(const Kernel& kernel);

// Describes each mbarrier arrival that, on some path, can issue while a load from shared memory is
// in flight. If it gives that load's stage back, TMA may overwrite what the load has yet to read.
std::vector<std::string> find_early_releases(const Kernel& kernel);

// Both of the above: all that can be found wrong with a `wgmma` mainloop.
std::vector<std::string> find_hazards(const Kernel& kernel);

// Describes each access to global memory that, on some path, comes before the wait of a dependent
// launch.
std::vector<std::string> find_early_accesses(const Kernel& kernel);

}  // namespace kgen::sass
