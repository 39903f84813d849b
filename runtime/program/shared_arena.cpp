#include "runtime/program/shared_arena.h"

#include <iterator>
#include <map>

#include "runtime/program/arena.h"
#include "support/format.h"

namespace kgen::runtime {
namespace {

// The part of an arena that the bind launches of one step write.
struct Packing {
  int64_t start = 0;
  int64_t bytes = 0;
  std::span<const Launch> launches;

  // Equal for two that write the same bytes. None where a launch does not say what it does.
  std::optional<std::string> recipe() const {
    std::string text = std::to_string(bytes);
    for (const Launch& launch : launches) {
      if (!launch.bind_code) return std::nullopt;
      text += launch.bind_code->source;
      for_each_pointer(launch, [&](const Pointer& pointer) {
        const int64_t offset = pointer.offset_bytes.fixed;
        text += pointer.space == Space::kPacked
                    ? kgen::format(" packed {}", offset - start)
                    : kgen::format(" weight {} {}", pointer.index, offset);
      });
    }
    return text;
  }
};

std::vector<Packing> packings_of(const Program& program) {
  if (!program.linkage) return {{0, program.packed_bytes, program.bind_launches}};
  std::vector<Packing> packings;
  std::span<const Launch> launches = program.bind_launches;
  int64_t start = 0;
  for (const Step& step : program.linkage->steps) {
    const LinkedSegment& segment = program.linkage->segments[step.segment];
    packings.push_back({start, segment.packed_bytes, launches.first(segment.bind_launch_count)});
    launches = launches.subspan(segment.bind_launch_count);
    start += segment.packed_bytes;
  }
  return packings;
}

// `shifts` has how far each packing moves, by where it starts.
void move_packings(Program& program, const std::map<int64_t, int64_t>& shifts) {
  const auto move = [&](Pointer& pointer) {
    int64_t& offset = pointer.offset_bytes.fixed;
    const auto next = shifts.upper_bound(offset);
    if (pointer.space == Space::kPacked && next != shifts.begin())
      offset += std::prev(next)->second;
  };
  for (Launch& launch : program.bind_launches) for_each_pointer(launch, move);
  for (Launch& launch : program.launches) for_each_pointer(launch, move);
  if (!program.merged_binds) return;
  for (MergedBinds::Launch& launch : program.merged_binds->launches) {
    for (Pointer& pointer : launch.addresses) move(pointer);
  }
}

}  // namespace

void share_packed_arena(std::span<Program> programs) {
  std::map<std::string, int64_t> places;
  Arena arena(kArenaAlignmentBytes);
  for (Program& program : programs) {
    std::map<int64_t, int64_t> shifts;
    for (const Packing& packing : packings_of(program)) {
      if (packing.bytes == 0) continue;
      const std::optional<std::string> recipe = packing.recipe();
      const auto known = recipe ? places.find(*recipe) : places.end();
      const int64_t place = known != places.end() ? known->second : arena.allocate(packing.bytes);
      if (recipe) places.emplace(*recipe, place);
      shifts[packing.start] = place - packing.start;
    }
    move_packings(program, shifts);
    program.linkage.reset();
  }
  for (Program& program : programs) program.packed_bytes = arena.size();
}

}  // namespace kgen::runtime
