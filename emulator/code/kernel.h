// A kernel decoded for execution: each instruction is a handler and its resolved operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <type_traits>
#include <vector>

#include "emulator/base/lanes.h"
#include "emulator/ptx/syntax.h"

namespace kgen::emulator {

using ptx::Space;
using ptx::Type;

// A block's shared memory without opting in to more, which is also the most that can be static.
inline constexpr uint32_t kDefaultSharedBytes = 48 << 10;

// One 32-bit register of a whole warp. A 64-bit register takes two rows, as 32 uint64_t; narrower
// ones take a row, with unspecified high bits; a predicate is a Mask.
struct alignas(64) Row {
  uint32_t lanes[kWarpSize];
};

struct Operand {
  uint32_t offset = 0;  // in bytes, into the warp's registers or the kernel's constants
  bool is_constant = false;
  uint8_t bytes = 0;  // of one lane's storage: 4, 8, or 0 for a predicate
  bool negated = false;
  bool written = false;
};

// The base of an address is an operand; this is the rest of it.
struct Displacement {
  int64_t offset = 0;
  Space space = Space::kGeneric;
};

class Warp;
struct Instruction;

// Executes an instruction for `active`, which is never empty. Returns the lanes that cannot go on
// yet: they try the same instruction again later.
using Handler = Mask (*)(Warp& warp, const Instruction& instruction, Mask active);
inline constexpr Mask kDone = 0;

enum class Flow : uint8_t { kNext, kBranch, kIndexedBranch, kExit };

// What the hazard checks and the scheduler need to know about an instruction.
enum class Role : uint8_t {
  kOther,
  kMove,          // a plain copy, which ptxas is expected to remove
  kProduct,       // wgmma.mma_async
  kStrongAccess,  // atomic, volatile, relaxed, acquire or release
  kMbarrierWait,
  kRegisterRequest,  // setmaxnreg.inc
};

struct Instruction {
  Handler handler = nullptr;
  const Operand* operands = nullptr;
  Operand guard;
  uint32_t rank = 0;    // of divergent paths, the one with the lowest rank runs first
  uint32_t target = 0;  // an instruction's index; for kIndexedBranch, a table's
  uint16_t num_operands = 0;
  uint16_t site = 0;  // numbers the instructions that may access global memory, from 1
  Flow flow = Flow::kNext;
  Role role = Role::kOther;
  bool is_guarded = false;
  bool touches_product_registers = false;
  bool uses_special_function_unit = false;
  uint8_t issue_slots = 1;
  alignas(8) std::byte option_bytes[24] = {};

  // Each family of instructions keeps its modifiers in a small struct of its own.
  template <typename Options>
  const Options& options() const {
    return *std::launder(reinterpret_cast<const Options*>(option_bytes));
  }
  template <typename Options>
  void set_options(const Options& options) {
    static_assert(sizeof options <= sizeof option_bytes && std::is_trivially_copyable_v<Options>);
    new (option_bytes) Options(options);
  }
};

// Registers such as %tid.x, which are filled in when a warp starts.
enum class Special : uint8_t {
  kThread,
  kBlockExtent,
  kBlock,
  kGridExtent,
  kLane,
  kWarp,
  kSm,
  kNumSms,
  kLanesEqual,
  kLanesBelow,
  kLanesUpTo,
  kLanesAbove,
  kLanesFrom,
  kDynamicSharedBytes,
  kCluster,
  kGridClusters,
  kBlockInCluster,
  kClusterExtent,
  kRank,
  kNumRanks,
  kIsExplicitCluster,
};

struct SpecialRegister {
  Special what;
  int axis;
  Operand operand;
};

struct Parameter {
  uint32_t offset;
  uint32_t bytes;
};

// What reports need of a module's text.
struct SourceMap {
  std::string ptx;
  std::vector<ptx::Location> locations;
  std::map<int, std::string> files;
};

struct Origin {
  int ptx_line;
  int location;
};

// The first kilobyte of a block's shared memory belongs to the system.
inline constexpr uint32_t kSharedBase = 1024;

struct Kernel {
  std::string name;
  int sm = 0;
  ptx::LaunchBounds bounds;
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t static_shared_bytes = 0;  // with the padding before the dynamic part
  uint32_t local_bytes = 0;

  std::vector<Instruction> code;
  std::vector<Operand> operands;
  std::vector<std::vector<uint32_t>> branch_tables;
  std::vector<Row> constants;
  std::vector<SpecialRegister> special_registers;
  uint32_t register_rows = 0;
  uint32_t product_rows = 0;  // the first rows: wgmma's operands, and copies of them

  std::vector<Origin> origins;  // one for each instruction
  std::shared_ptr<const SourceMap> source;

  uint32_t index_of(const Instruction& instruction) const {
    return static_cast<uint32_t>(&instruction - code.data());
  }
  // The PTX line and its text, then the source lines it came from, each line after `indent`.
  std::string describe(const Instruction& instruction, std::string_view indent) const;
};

}  // namespace kgen::emulator
