#include "codegen/tensor/wgmma_code.h"

#include <llvm/ADT/Sequence.h>

#include "codegen/tensor/instruction.h"

namespace kgen::codegen {

void write_wgmma(Code& code, std::string_view name, const WgmmaForm& form, Accumulators d) {
  const MatrixInstruction& instruction = find_instruction(runtime::Product::kWgmma, form.type);
  const int count = product_registers(form.columns), a_count = form.has_a_in_registers ? 4 : 1;
  const auto list = [](int first, int size, const auto& show) {
    return join(llvm::seq(first, first + size), ", ", show);
  };
  const auto operand = [](int i) { return kgen::format("%{}", i); };
  // In 16 bits, each operand that comes by descriptor says whether it is transposed.
  const std::string transposes =
      is_16_bit(form.type)
          ? kgen::format("{}, {:d}", form.has_a_in_registers ? "" : ", 0", form.transposes_b)
          : "";

  code.open(
      kgen::format("__device__ static void {}({}, {}, unsigned long long b)", name,
                   d == Accumulators::kArray ? kgen::format("float (&d)[{}]", count) : "float* d",
                   form.has_a_in_registers ? "const unsigned (&a)[4]" : "unsigned long long a"));
  code.line("asm volatile(\"wgmma.mma_async.sync.aligned.m{0}n{1}k{2}.f32.{3}.{3}\"",
            kWarpgroupRows, form.columns, instruction.terms, instruction.operand_type);
  code.line("    \" {{{}}}, {}, %{}, {:d}, 1, 1{};\"", list(0, count, operand),
            form.has_a_in_registers ? "{" + list(count, a_count, operand) + "}" : operand(count),
            count + a_count, form.adds, transposes);
  code.line("    : {}", list(0, count, [&](int i) {
              return kgen::format("\"{}f\"(d[{}])", form.adds ? '+' : '=', i);
            }));
  code.line(R"(    : {}, "l"(b));)", form.has_a_in_registers
                                         ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))"
                                         : R"("l"(a))");
  code.close("\n");
}

}  // namespace kgen::codegen
