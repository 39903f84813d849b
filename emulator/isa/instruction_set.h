// The PTX instructions that the emulator knows. Each family has a file, which holds both its
// decoding and its meaning.
#pragma once

#include <string_view>
#include <unordered_map>

#include "emulator/code/decoder.h"

namespace kgen::emulator {

void decode_instruction(Decoder& decoder);

using InstructionTable = std::unordered_map<std::string_view, void (*)(Decoder&)>;

// For floating-point types. The others' mnemonics of the same name serve the remaining types.
void add_floating_point(InstructionTable& table);
void add_half_arithmetic(InstructionTable& table);

void add_integer(InstructionTable& table);
void add_bitwise(InstructionTable& table);
void add_comparisons(InstructionTable& table);
void add_conversions(InstructionTable& table);
void add_moves(InstructionTable& table);
void add_loads_and_stores(InstructionTable& table);
void add_atomics(InstructionTable& table);
void add_control(InstructionTable& table);
void add_coordination(InstructionTable& table);
void add_collectives(InstructionTable& table);
void add_barriers(InstructionTable& table);
void add_mbarriers(InstructionTable& table);
void add_copies(InstructionTable& table);
void add_warp_matrices(InstructionTable& table);
void add_wgmma(InstructionTable& table);

// The forms of `cp` that belong to other families.
void decode_arrival_after_copies(Decoder& decoder);
void decode_bulk_copy(Decoder& decoder);

// Modifiers that several families share.

// Takes .relaxed, .acquire and the like, with their scope.
struct Ordering {
  bool is_strong = false;
  bool acquires = false;
  bool releases = false;
};
Ordering take_ordering(Decoder& decoder);

uint8_t take_vector_length(Decoder& decoder);  // 1 if there is no .v2, .v4 or .v8

// .f16, .bf16, .f16x2 or .bf16x2.
struct HalfType {
  Type element;
  bool is_pair;
};
bool ends_with_half_type(const Decoder& decoder);
HalfType take_half_type(Decoder& decoder);

// Takes the modifiers that only advise the caches. Returns whether a policy operand comes last.
bool take_cache_hints(Decoder& decoder);

}  // namespace kgen::emulator
