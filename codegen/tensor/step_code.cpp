#include "codegen/tensor/step_code.h"

#include <llvm/ADT/STLExtras.h>

#include <map>
#include <set>
#include <tuple>

#include "codegen/base/arithmetic.h"
#include "codegen/tensor/wgmma_code.h"

namespace kgen::codegen {
namespace {

using CommitGroup = std::vector<ProductRow>;

// A synchronous instruction has nothing in flight, but holds its weights in registers. So each
// panel's products stand together.
std::vector<ProductRow> rows_by_panel(const StageProducts& stage) {
  std::vector<ProductRow> rows = stage.rows;
  llvm::stable_sort(rows, [&](const ProductRow& a, const ProductRow& b) {
    const auto order = [&](const ProductRow& row) {
      const Word& word = *stage.fragments[row.fragment][0];
      return std::tuple(word.channel, word.width, row.panel);
    };
    return order(a) < order(b);
  });
  return rows;
}

// Each has the products of a few fragments, and a stage has two or more if it can. Sums that
// settle have no registers for more than one fragment in each.
std::vector<CommitGroup> make_commit_groups(const Design& design, const StageProducts& stage) {
  const int64_t fragments = std::ssize(stage.fragments);
  const int64_t each = design.summation.settles() ? 1
                                                  : std::min<int64_t>(design.tile.commit_fragments,
                                                                      ceil_div(fragments, 2));
  std::vector<CommitGroup> groups(ceil_div(fragments, each));
  for (const ProductRow& row : stage.rows) groups[row.fragment / each].push_back(row);
  return groups;
}

class StageWriter {
 public:
  StageWriter(Code& code, const Design& design, const StageProducts& stage)
      : code_(code), design_(design), table_(*design.products), stage_(stage) {}

  // `follows` is true where an earlier stage of the tile is still held.
  void write(const std::string& first_panel, std::string_view follows) {
    code_.line("const auto stage = ring.acquire(step, {});", first_panel);
    if (design_.instruction.is_asynchronous) {
      write_commit_groups(follows);
      return;
    }
    for (const ProductRow& row : rows_by_panel(stage_)) {
      multiply(row);
      settle_long_sums();
    }
    code_.line("ring.release();\nsums.settle();");
  }

 private:
  void write_commit_groups(std::string_view follows) {
    const std::vector<CommitGroup> groups = make_commit_groups(design_, stage_);
    std::set<Word> loaded_first;
    for (const CommitGroup& group : groups) {
      // The last group is still in flight when the next step loads the first group's words again.
      if (&group == &groups.back()) claimed_.merge(loaded_first);
      for (const ProductRow& row : group) load_fragment(row.fragment);
      if (&group == &groups.front()) {
        for (const auto& [word, vector] : vectors_) loaded_first.insert(word);
      }
      code_.line("sums.begin();");
      for (const ProductRow& row : group) multiply(row);
      // A lone group's fragments are loaded again by the next step, so it must retire first.
      code_.line("sums.commit();\nsums.template wait<{}>();", groups.size() > 1 ? 1 : 0);
      if (add_retired_sums(group.front().fragment)) code_.line("stage.end_row();");
      if (&group != &groups.back()) settle_long_sums();
      if (&group == &groups.front() && design_.releases_late) {
        code_.line("ring.release({});", follows);
      }
    }
    // An arrival does not wait for earlier loads, and TMA could overwrite what they have yet to
    // read. So a stage goes back only once products have been issued with all that it gave.
    code_.line("sums.settle();");
    if (!open_sums_.empty()) {
      code_.line("sums.template wait<0>();");
      add_retired_sums(static_cast<int>(stage_.fragments.size()));
    }
    if (!design_.releases_late) code_.line("ring.release();");
  }

  // The word that holds an element, and which of its halves that is.
  std::pair<std::string, int> load_word(const Word& word) {
    const auto [first, place] = table_.load.vector_of(word);
    const auto [vector, is_new] = vectors_.emplace(first, vectors_.size());
    if (is_new) {
      code_.line("const auto x{} = stage.template load<{}>({});", vector->second, table_.load.words,
                 design_.feed.load_arguments(design_, first));
    }
    const int terms = design_.layer.word_terms();
    return {kgen::format("x{}.at[{}]", vector->second, place / terms), place % terms};
  }

  // ptxas would make equal merges one, and then copy that for every product that takes it. A
  // neighbouring tap has the same pixel in the other row, so that row's operands are swapped.
  std::string merge_halves(const Fragment& fragment, size_t number) {
    const auto load = [&](const std::optional<Word>& word) {
      return word ? load_word(*word) : std::pair<std::string, int>("0.0f", 0);
    };
    const auto [low, low_half] = load(fragment[number]);
    const auto [high, high_half] = load(fragment[kFragmentRegisters + number]);
    const int swap = static_cast<int>(number % 2);
    // A selector names two bytes of the first operand, 0 to 3, or of the second, 4 to 7.
    const auto bytes = [](int operand, int half) { return 0x10 + 0x22 * (2 * operand + half); };
    return kgen::format("merge_halves<{:#x}>({}, {})",
                        bytes(1 - swap, high_half) << 8 | bytes(swap, low_half), swap ? high : low,
                        swap ? low : high);
  }

  // A fragment can be loaded in place if it is whole pairs that no other fragment has taken.
  bool claim_words(const Fragment& fragment) {
    if (!table_.has_paired_rows) return false;
    for (size_t i = 0; i < kFragmentRegisters; i += 2) {
      if (fragment[i]->width % 2 != 0 || claimed_.contains(*fragment[i])) return false;
    }
    claimed_.insert({*fragment[0], *fragment[2]});
    return true;
  }

  // Words of TF32 that are not `is_in_place` are copied; see `make_fragment`.
  std::string fragment_arguments(int number) {
    const Fragment& fragment = stage_.fragments[number];
    if (table_.load.is_matrices) {
      const Word& word = *fragment.front();
      const std::string loaded =
          kgen::format("stage.template matrices<{}>({})", design_.box.swizzle_bytes,
                       design_.feed.load_arguments(design_, word));
      if (!design_.layer.has_input_maps) return loaded;
      const int terms = design_.instruction.terms;
      return kgen::format("mapped({}, step * {} + {}, {})", loaded,
                          design_.tile.step.in_channels / terms, word.channel / terms, word.repeat);
    }
    std::vector<std::string> values;
    for (size_t i = 0; i < kFragmentRegisters; ++i) {
      if (is_16_bit(design_.layer.input_type)) {
        values.push_back(merge_halves(fragment, i));
      } else if (fragment[i]) {
        values.push_back(load_word(*fragment[i]).first);
      }
    }
    const bool is_in_place = is_16_bit(design_.layer.input_type) ||
                             (values.size() == kFragmentRegisters &&
                              (!design_.instruction.is_asynchronous || claim_words(fragment)));
    return kgen::format("{{{}}}{}", join(values, ", "),
                        is_in_place ? "" : kgen::format(", {}, {}", number + 1, 2 * values.size()));
  }

  void load_fragment(int number) {
    if (!fragments_.insert(number).second) return;
    const std::string arguments = fragment_arguments(number);
    code_.line("const auto a{} = sums.fragment({});", number, arguments);
  }

  void settle_long_sums() {
    const auto is_long = [&](const auto& entry) {
      return entry.second >= design_.summation.max_unsettled_rows;
    };
    if (!design_.summation.settles() || llvm::none_of(unsettled_, is_long)) return;
    code_.line("sums.settle();");
    unsettled_.clear();
  }

  // The products of the fragments before this one have retired. Says whether it added any.
  bool add_retired_sums(int fragment) {
    const int registers = product_registers(design_.tile.out_channels);
    return 0 < std::erase_if(open_sums_, [&](int sum) {
             const auto is_to_come = [&](const ProductRow& row) {
               return row.accumulator == sum && row.fragment >= fragment;
             };
             if (llvm::any_of(stage_.rows, is_to_come)) return false;
             code_.line("sums.take(wide{}, {{{}}});", sum,
                        join(stage_.wide_sums[sum], ", ",
                             [&](int part) { return std::to_string(part * registers); }));
             return true;
           });
  }

  void multiply_wide(const ProductRow& row) {
    const bool is_first = open_sums_.insert(row.accumulator).second;
    if (is_first) {
      code_.line("float wide{}[{}];", row.accumulator,
                 product_registers(row.panels * design_.tile.out_channels));
    }
    code_.line("{}(wide{}, a{}.at, b{});", is_first ? "first_wgmma" : "wgmma", row.accumulator,
               row.fragment, row.panel);
  }

  void multiply(const ProductRow& row) {
    ++unsettled_[row.accumulator];
    load_fragment(row.fragment);
    if (panels_.insert(row.panel).second)
      code_.line("const auto b{0} = stage.weights({0});", row.panel);
    if (!stage_.wide_sums.empty()) return multiply_wide(row);
    code_.line("sums.add({}, a{}, b{});",
               row.accumulator * product_registers(design_.tile.out_channels), row.fragment,
               row.panel);
  }

  Code& code_;
  const Design& design_;
  const ProductTable& table_;
  const StageProducts& stage_;
  std::map<Word, size_t> vectors_;
  std::set<Word> claimed_;
  std::set<int> fragments_;
  std::set<int> panels_;
  std::set<int> open_sums_;       // the wide ones that have begun, and are not yet added
  std::map<int, int> unsettled_;  // rows of the table, by accumulator
};

}  // namespace

void write_step(Code& code, const Design& design) {
  const std::vector<StageProducts>& stages = design.products->stages;
  const int channels = design.tile.out_channels;
  const ElementType type = design.layer.input_type;
  if (design.tile.step.folds_taps()) {
    std::set<int> widths;
    for (const StageProducts& stage : stages) {
      for (const ProductRow& row : stage.rows) widths.insert(row.panels * channels);
    }
    for (const int width : widths) {
      write_wgmma(code, "first_wgmma", {type, width, /*adds=*/false}, Accumulators::kArray);
      write_wgmma(code, "wgmma", {type, width}, Accumulators::kArray);
    }
  } else if (design.instruction.product == runtime::Product::kWgmma) {
    write_wgmma(code, "wgmma", {type, channels}, Accumulators::kPointer);
  }
  code.line("template <typename Sums, typename Ring, typename Maps>");
  code.open(
      "__device__ __forceinline__ static void step(Sums& sums, Ring& ring, unsigned step, "
      "Planes planes, Maps mapped)");
  if (stages.size() == 1 || loops_over_planes(design.layer, design.tile.step)) {
    code.line("#pragma unroll 1");
    code.open("for (unsigned plane = planes.first; plane < planes.end; ++plane)");
    StageWriter(code, design, stages.front())
        .write(kgen::format("plane * {}", design.stage_panels(stages.front())),
               "step + plane > planes.first");
    code.close();
  } else {
    int64_t first_panel = 0;
    for (const StageProducts& stage : stages) {
      code.open(kgen::format("/* plane {} */", stage.depth));
      StageWriter(code, design, stage)
          .write(std::to_string(first_panel), first_panel ? "" : "step > 0");
      code.close();
      first_panel += design.stage_panels(stage);
    }
  }
  code.close();
}

}  // namespace kgen::codegen
