// cp.async.bulk and cp.async.bulk.tensor in tiled and im2col modes (PTX ISA 5.5 and 9.7.9.25).
#include <algorithm>
#include <cstring>

#include "emulator/base/arithmetic.h"
#include "emulator/base/text.h"
#include "emulator/isa/float_modes.h"
#include "emulator/isa/instruction_set.h"
#include "emulator/isa/lanewise.h"
#include "emulator/isa/tensor_rows.h"
#include "emulator/isa/tf32.h"
#include "emulator/machine/access.h"
#include "emulator/machine/block.h"
#include "emulator/machine/cluster.h"
#include "emulator/machine/tensor_map.h"

namespace kgen::emulator {
namespace {

constexpr uint32_t kMaxRowBytes = 256 * 8;

// Which operand is which, and the constant parts of the addresses.
struct BulkOptions {
  int64_t global_offset;  // for a named variable, its whole address
  int32_t shared_offset, barrier_offset;
  uint8_t shared, global, barrier;  // for a tensor, `global` is the map, and coordinates follow it
  uint8_t size;
  uint8_t offsets;  // the first of an im2col load's, which a multicast's mask follows
  uint8_t rank;     // 0 for a plain copy
  Space map_space;
  bool is_load : 1;
  bool is_im2col : 1;
  bool is_multicast : 1;
};

// One thread's copy.
class BulkCopy {
 public:
  explicit BulkCopy(const Actor& actor)
      : actor_(actor),
        warp_(*actor.warp),
        block_(warp_.block),
        instruction_(*actor.instruction),
        options_(instruction_.options<BulkOptions>()),
        ranks_(read_ranks()),
        memory_(block_.cluster.block(first_lane(ranks_)).shared()) {}

  void run() {
    block_.meter.begin_copy();
    options_.rank ? copy_tensor() : copy_bytes();
  }

 private:
  uint32_t word(int operand) const {
    return warp_.word(instruction_.operands[operand], actor_.lane);
  }
  uint64_t address(int operand, int64_t offset) const {
    return lane_address(warp_, instruction_.operands[operand], offset, actor_.lane);
  }

  [[noreturn]] void fail(Hazard kind, std::string_view why) const {
    block_.fail(kind, why, {actor_.party("issues the copy")});
  }

  // The blocks whose shared memory the copy reads or writes, as a bit for each rank.
  Mask read_ranks() const {
    if (!options_.is_multicast) return kLaneBit[block_.rank];
    const Mask ranks =
        word(options_.offsets + (options_.is_im2col ? options_.rank - 2 : 0)) & 0xffff;
    if (ranks == 0 || ranks >> block_.cluster.size()) {
      fail(Hazard::kIllegalOperand, concat("a multicast has the mask ", Hex{ranks},
                                           " in a cluster of ", block_.cluster.size()));
    }
    return ranks;
  }

  // Checks the shared side of the copy and starts it in each block. Returns its shared address.
  uint32_t start(uint32_t bytes, uint32_t alignment) {
    const uint32_t shared =
        locate_shared(warp_, instruction_, actor_.lane,
                      address(options_.shared, options_.shared_offset), bytes, alignment);
    for (int rank : Lanes{ranks_}) start_in(block_.cluster.block(rank), shared, bytes);
    return shared;
  }

  void start_in(Block& block, uint32_t shared, uint32_t bytes) {
    SharedChecker::Async operation{actor_};
    if (options_.is_load) {
      Mbarrier& barrier =
          block.mbarriers.find(actor_, address(options_.barrier, options_.barrier_offset));
      operation.agent = barrier.agent;
      operation.time = block.mbarriers.start_copy(actor_, barrier, bytes);
    } else {
      operation.agent = block.order.bulk_stores(warp_.index);
      operation.time = warp_.bulk_stores.issue(instruction_);
    }
    if (block.checks()) {
      block.shared_checker.async_access(
          operation, options_.is_load ? Direction::kWrite : Direction::kRead, {&shared, 1}, bytes);
    }
    block.meter.counters.copy_wavefronts += ceil_div(bytes, kWavefrontBytes);
  }

  // Global memory is read once, into the first of the blocks. This gives the others their copies.
  void spread(uint32_t shared, uint32_t bytes) {
    for (int rank : Lanes{ranks_ & (ranks_ - 1)})
      std::memcpy(block_.cluster.block(rank).shared() + shared, memory_ + shared, bytes);
  }

  void transfer(std::byte* near, uint64_t global_address, uint32_t bytes) {
    const Range far =
        locate_global(warp_, instruction_, actor_.lane, global_address, bytes, kPieceBytes);
    observe(warp_, instruction_, actor_.lane, far,
            options_.is_load ? Direction::kRead : Direction::kWrite);
    options_.is_load ? std::memcpy(near, far.data(), bytes) : std::memcpy(far.data(), near, bytes);
  }

  void copy_bytes() {
    const uint32_t bytes = word(options_.size);
    if (bytes % kPieceBytes != 0) {
      fail(Hazard::kMisaligned, concat("a bulk copy of ", bytes, " bytes is not a multiple of 16"));
    }
    if (bytes == 0) return;
    const uint32_t shared = start(bytes, kPieceBytes);
    transfer(memory_ + shared, address(options_.global, options_.global_offset), bytes);
    spread(shared, bytes);
  }

  TensorMap read_map() const {
    TensorMap map;
    for (const int half : {0, 64}) {
      const Span span =
          locate(warp_, instruction_, instruction_.operands[options_.global],
                 options_.global_offset + half, options_.map_space, kLaneBit[actor_.lane], 64);
      if (span.space != Space::kParam && span.space != Space::kGlobal) {
        fail(Hazard::kIllegalOperand,
             "a tensor map must be in global or constant memory, or a __grid_constant__ parameter");
      }
      if (span.region && block_.checks())
        block_.launch_checker.access(warp_, instruction_, span.lanes, *span.region,
                                     Direction::kRead);
      std::memcpy(reinterpret_cast<std::byte*>(&map) + half, span.at(actor_.lane),
                  std::min<size_t>(64, sizeof map - half));
    }
    if (!map.is_intact())
      fail(Hazard::kIllegalOperand, "the operand is not a tensor map, or was overwritten");
    if (map.rank != options_.rank) {
      fail(Hazard::kIllegalOperand,
           concat("the tensor map has ", map.rank, " dimensions, not ", options_.rank));
    }
    if (map.is_im2col != options_.is_im2col) {
      fail(Hazard::kIllegalOperand, map.is_im2col ? "a tiled copy is given an im2col map"
                                                  : "an im2col copy is given a tiled map");
    }
    return map;
  }

  Coordinates read_start(const TensorMap& map) const {
    Coordinates start{};
    for (int axis = 0; axis < map.rank; ++axis) {
      start[axis] = static_cast<int32_t>(word(options_.global + 1 + axis));
      if (start[axis] < 0 && !options_.is_load) {
        fail(Hazard::kIllegalOperand, concat("a tensor store starts at coordinate ", start[axis]));
      }
    }
    if (start[0] * map.element_bytes % kPieceBytes != 0) {
      fail(Hazard::kMisaligned, concat("the box starts at inner coordinate ", start[0],
                                       ", which is not at a multiple of 16 bytes"));
    }
    return start;
  }

  TensorRows im2col_rows(const TensorMap& map, const Coordinates& start) const {
    Coordinates offsets{};
    for (int axis = 1; axis < map.rank - 1; ++axis) {
      const int64_t first = map.first_base(axis), last = map.last_base(axis);
      if (start[axis] < first || start[axis] > last) {
        fail(Hazard::kIllegalOperand,
             concat("coordinate ", axis, " is ", start[axis], ", outside the bounding box of ",
                    first, " to ", last));
      }
      if (options_.is_load) {
        offsets[axis] = word(options_.offsets + axis - 1) & 0xffff;
      } else if (first < 0 || last > map.last_index[axis]) {
        fail(Hazard::kIllegalOperand, "the bounding box of a store reaches outside the tensor");
      }
      if (offsets[axis] >> map.im2col_bits()) {
        fail(Hazard::kIllegalOperand, concat("an im2col offset of ", offsets[axis],
                                             " does not fit in ", map.im2col_bits(), " bits"));
      }
    }
    return TensorRows::im2col(map, start, offsets);
  }

  void copy_tensor() {
    const TensorMap map = read_map();
    const Coordinates corner = read_start(map);
    TensorRows rows = map.is_im2col ? im2col_rows(map, corner) : TensorRows::tiled(map, corner);
    if (map.swizzle_bytes && map.row_bytes() != map.swizzle_bytes) {
      fail(Hazard::kIllegalOperand,
           "the layout of a box narrower than its swizzle is not modelled");
    }
    const uint32_t bytes = rows.count() * map.row_bytes();
    // No evidence says whether a swizzle follows the address or the buffer where the two differ.
    const uint32_t shared = start(bytes, std::max(128, 8 * map.swizzle_bytes));

    // The elements of each row that are within the tensor.
    const int64_t first = std::clamp<int64_t>(-corner[0], 0, map.box[0]);
    const int64_t end =
        std::clamp<int64_t>(map.last_index[0] + int64_t{1} - corner[0], first, map.box[0]);
    for (uint32_t i = 0; i < rows.count(); ++i) {
      const auto row = rows.next();
      copy_row(map, shared + i * map.row_bytes(),
               row.value_or(0) + (corner[0] + first) * map.element_bytes, first * map.element_bytes,
               row ? (end - first) * map.element_bytes : 0);
    }
    spread(shared, bytes);
  }

  // `bytes` of the row, after the first `skipped`, are within the tensor.
  void copy_row(const TensorMap& map, uint32_t shared, uint64_t global, uint32_t skipped,
                uint32_t bytes) {
    const uint32_t row_bytes = map.row_bytes();
    alignas(64) uint32_t words[kMaxRowBytes / 4];
    auto* row = reinterpret_cast<std::byte*>(words);
    const auto piece = [&](uint32_t offset) {
      return memory_ + swizzled(shared + offset, map.swizzle_bytes);
    };
    if (!options_.is_load) {
      for (uint32_t at = 0; at < row_bytes; at += kPieceBytes)
        std::memcpy(row + at, piece(at), kPieceBytes);
      if (bytes) transfer(row + skipped, global, bytes);
      return;
    }
    // 0x7ff7 repeated is a NaN in every floating-point type.
    if (bytes != row_bytes) std::fill_n(words, row_bytes / 4, map.fills_with_nan ? 0x7ff77ff7 : 0);
    if (bytes) transfer(row + skipped, global, bytes);
    if (map.flushes_subnormals) {
      for (uint32_t i = 0; i < row_bytes / 4; ++i) words[i] = flush_subnormal(words[i]);
    }
    if (map.rounds_to_tf32) {
      for (uint32_t i = 0; i < row_bytes / 4; ++i) words[i] = round_to_tf32(words[i]);
    }
    for (uint32_t at = 0; at < row_bytes; at += kPieceBytes)
      std::memcpy(piece(at), row + at, kPieceBytes);
  }

  const Actor actor_;
  Warp& warp_;
  Block& block_;
  const Instruction& instruction_;
  const BulkOptions& options_;
  const Mask ranks_;
  std::byte* const memory_;  // the shared memory of the first
};

bool have_same_operands(const Warp& warp, const Instruction& instruction, int lane, int other) {
  return std::all_of(instruction.operands, instruction.operands + instruction.num_operands,
                     [&](const Operand& operand) {
                       return warp.bits(operand, lane) == warp.bits(operand, other);
                     });
}

// CUTLASS has a whole warp issue each store. Repeating one changes nothing, whereas every repeat of
// a load would count on its mbarrier.
Mask bulk_copy(Warp& warp, const Instruction& instruction, Mask active) {
  const int leader = first_lane(active);
  for (int lane : Lanes{active}) {
    const bool is_repeat = lane != leader && !instruction.options<BulkOptions>().is_load &&
                           have_same_operands(warp, instruction, lane, leader);
    if (!is_repeat) BulkCopy({&warp, lane, &instruction}).run();
  }
  return kDone;
}

// `[address]`, or for a tensor `[map, {coordinates}]`.
void decode_global_side(Decoder& decoder, BulkOptions& options) {
  options.global = decoder.instruction.num_operands;
  if (!options.rank) {
    options.global_offset = decoder.address(Space::kGlobal).offset;
    return;
  }
  const ptx::Operand& operand = decoder.next();
  const Displacement map = decoder.address(operand, Space::kGeneric);
  options.global_offset = map.offset;
  options.map_space = map.space;
  if (operand.items.size() != 2 || operand.items[1].items.size() != options.rank) {
    decoder.refuse(concat("expected a tensor map and ", options.rank, " coordinates"));
  }
  for (const ptx::Operand& coordinate : operand.items[1].items) decoder.read(coordinate, ptx::kB32);
}

}  // namespace

void decode_bulk_copy(Decoder& decoder) {
  enum { kTile, kIm2col, kIm2colWithoutOffsets };
  BulkOptions options{};
  int mode = kTile;
  if (decoder.take("tensor")) {
    options.rank = 1 + decoder.expect_one_of({"1d", "2d", "3d", "4d", "5d"});
    mode = decoder.take_one_of({"tile", "im2col", "im2col_no_offs"}).value_or(kTile);
    options.is_im2col = mode != kTile;
    if (options.is_im2col && options.rank < 3) decoder.refuse("im2col needs 3 to 5 dimensions");
  }
  const bool has_policy = decoder.take("L2::cache_hint");
  const auto shared_address = [&](uint8_t& index, int32_t& offset) {
    index = decoder.instruction.num_operands;
    offset = static_cast<int32_t>(decoder.address(Space::kShared).offset);
  };

  const bool is_prefetch = decoder.take("prefetch");
  if (is_prefetch) {
    decoder.expect("L2");
  } else if (decoder.take("multicast::cluster")) {
    decoder.expect("shared::cluster");
    options.is_load = options.is_multicast = true;
  } else {
    options.is_load = decoder.take_space() == Space::kShared;
  }
  if (decoder.take_space() != (options.is_load || is_prefetch ? Space::kGlobal : Space::kShared)) {
    decoder.refuse("copies only between global and shared memory are supported");
  }
  if (!is_prefetch) decoder.expect(options.is_load ? "mbarrier::complete_tx::bytes" : "bulk_group");
  if (mode == (options.is_load || is_prefetch ? kIm2colWithoutOffsets : kIm2col))
    decoder.refuse("loads take .im2col, and stores .im2col_no_offs");

  if (options.is_load) shared_address(options.shared, options.shared_offset);
  decode_global_side(decoder, options);
  if (!options.is_load && !is_prefetch) shared_address(options.shared, options.shared_offset);
  options.size = decoder.instruction.num_operands;
  if (!options.rank) decoder.read(ptx::kB32);
  if (options.is_load) shared_address(options.barrier, options.barrier_offset);
  options.offsets = decoder.instruction.num_operands;
  if (mode == kIm2col) decoder.read_vector(ptx::kB16, options.rank - 2);
  if (options.is_multicast) decoder.read(ptx::kB16);
  if (has_policy) decoder.read(ptx::kB64);
  decoder.instruction.set_options(options);
  decoder.instruction.handler = is_prefetch ? do_nothing : bulk_copy;
}

}  // namespace kgen::emulator
