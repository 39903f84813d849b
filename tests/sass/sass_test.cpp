#include "tests/sass/sass.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "codegen/nvrtc/compile.h"
#include "support/error.h"
#include "tests/testing/files.h"

namespace kgen::sass {
namespace {

const codegen::nvrtc::Compiled& compile_sample(const std::string& definitions) {
  std::ostringstream source;
  source << definitions << '\n'
         << std::ifstream(testing::source_dir() / "tests/sass/register_a.cu").rdbuf();
  return codegen::nvrtc::compile("register_a", source.str(), 90);
}

Kernel kernel_named(const std::string& name, const codegen::nvrtc::Compiled& compiled) {
  for (const Kernel& kernel : disassemble(compiled.cubin)) {
    if (kernel.name == name) return kernel;
  }
  KGEN_BUG("the cubin has no kernel {}", name);
}

TEST(Sass, CountsTheMnemonicsOfEachKernel) {
  const auto& compiled = compile_sample("#define WAIT_DEPTH 1");
  const Kernel products = kernel_named("register_a", compiled);
  EXPECT_EQ(products.count("HGMMA.64x16x8"), 2);
  EXPECT_EQ(products.count("HGM"), 0);
  EXPECT_FALSE(products.uses_local_memory());

  const Kernel other = kernel_named("local_array", compiled);
  EXPECT_EQ(other.count("HGMMA"), 0);
  EXPECT_TRUE(other.uses_local_memory());
  EXPECT_GT(other.count("CALL"), 0);
  EXPECT_TRUE(find_hazards(other).empty());
}

TEST(Sass, RefusesWhatIsNoCubin) { EXPECT_THROW(disassemble("not a cubin"), MachineError); }

TEST(Sass, PassesAPipelinedLoopThatWaits) {
  const auto& compiled = compile_sample("#define WAIT_DEPTH 1");
  ASSERT_TRUE(compiled.notes.empty()) << compiled.log;  // it has not been serialised
  EXPECT_EQ(join(find_hazards(kernel_named("register_a", compiled)), "\n"), "");
}

TEST(Sass, FindsAMissingWaitThatPtxasPassesInSilence) {
  for (const char* definitions : {"", "#define WAIT_DEPTH 2"}) {
    const auto& compiled = compile_sample(definitions);
    EXPECT_TRUE(compiled.notes.empty()) << compiled.log;
    const auto hazards = find_hazards(kernel_named("register_a", compiled));
    ASSERT_FALSE(hazards.empty()) << definitions;
    EXPECT_NE(hazards[0].find("the A operand of"), std::string::npos) << hazards[0];
  }
}

// How many instructions are at fault in a listing, given with `|` between its lines.
size_t count_hazards(const std::string& code) {
  std::string listing = ".text.sample:\n";
  std::istringstream lines(code);
  for (std::string line; std::getline(lines, line, '|');) {
    listing += line.ends_with(':') ? line + "\n" : "/*0000*/ " + line + " ;\n";
  }
  return find_hazards(parse_listing(listing).at(0)).size();
}

// A in R8 to R11, and accumulators in R24 to R31.
const std::string kIssue = "HGMMA.64x16x8.F32.TF32 R24, R8, gdesc[UR4], R24|";
const std::string kCommit = "HGMMA.64x16x8.F32.TF32 R24, R8, gdesc[UR4], R24, gsb0|";
const std::string kEmptyGroup = "HGMMA.64x8x16.F16 RZ, gdesc[URZ], RZ, !UPT, gsb0|";
const std::string kWaitAll = "WARPGROUP.DEPBAR.LE gsb0, 0x0|";
const std::string kWaitOne = "WARPGROUP.DEPBAR.LE gsb0, 0x1|";
const std::string kWriteA = "LDS R11, [R2]|";

TEST(SassHazards, FragmentsMayBeReadButNotWritten) {
  EXPECT_EQ(count_hazards(kCommit + "MOV R12, R8|STS [R8], R9|FSETP.GT.AND P0, PT, R8, RZ, PT"), 0);
  EXPECT_EQ(count_hazards(kCommit + "MOV R7, RZ|MOV R12, RZ|UMOV UR8, URZ|FCHK P0, R8, R9"), 0);
  EXPECT_EQ(count_hazards(kCommit + kWriteA + "SHFL.BFLY PT, R8, R0, 0x1, 0x1f"), 2);
}

TEST(SassHazards, AccumulatorsMayNotBeTouched) {
  EXPECT_EQ(count_hazards(kCommit + "FADD R0, -R31.reuse, R1|STG.E desc[UR4][R24.64], R0"), 2);
  EXPECT_EQ(count_hazards(kCommit + "CS2R R26, SRZ"), 1);
  EXPECT_EQ(count_hazards(kCommit + "FADD R32, R23, UR24"), 0);
}

TEST(SassHazards, OnlyTheSameShapeChains) {
  EXPECT_EQ(count_hazards(kIssue + "HGMMA.64x16x8.F32.TF32 R24, gdesc[UR4], RZ, !UPT"), 0);
  EXPECT_EQ(count_hazards(kIssue + "HGMMA.64x8x8.F32.TF32 R24, gdesc[UR4], R24"), 1);
  EXPECT_EQ(count_hazards(kIssue + "HGMMA.64x16x8.F32.TF32 R32, R24, gdesc[UR4], R32"), 1);
  EXPECT_EQ(count_hazards(kIssue + "HGMMA.64x16x8.F32.TF32 R8, gdesc[UR4], R8"), 1);
}

TEST(SassHazards, AWaitRetiresAllButTheLatestGroups) {
  EXPECT_EQ(count_hazards(kCommit + kWaitAll + kWriteA), 0);
  EXPECT_EQ(count_hazards(kCommit + kWaitOne + kWriteA), 1);
  EXPECT_EQ(count_hazards(kCommit + kEmptyGroup + kWaitOne + kWriteA), 0);
  EXPECT_EQ(count_hazards(kIssue + kEmptyGroup + kWaitOne + kWriteA), 1);
  EXPECT_EQ(count_hazards(kIssue + kWaitAll + kWriteA), 1);  // it was never committed
  EXPECT_EQ(count_hazards(kCommit + "@P0 " + kWaitAll + kWriteA), 1);
}

TEST(SassHazards, FollowEveryPath) {
  EXPECT_EQ(count_hazards(".L_0:|" + kWriteA + kCommit + "@P0 BRA `(.L_0)|" + kWaitAll), 1);
  EXPECT_EQ(count_hazards(kCommit + "BRA !P1, `(.L_0)|" + kWaitAll + ".L_0:|" + kWriteA), 1);
  EXPECT_EQ(count_hazards(kCommit + "BRA `(.L_0)|" + kWriteA + ".L_0:|EXIT|" + kWriteA), 0);
  EXPECT_EQ(count_hazards(kCommit + "CALL.REL.NOINC `($f)|EXIT|$f:|" + kWriteA + "RET.REL R2"), 1);
  EXPECT_EQ(count_hazards(kCommit + "BRX R2 -0x10 (*\"BRANCH_TARGETS .L_0,.L_1\"*)|" +
                          ".L_0:|EXIT|.L_1:|" + kWriteA),
            1);
  EXPECT_THROW(count_hazards("BRX R2 -0x10"), InternalError);
}

TEST(Sass, FindsAnAccessBeforeTheWaitOfADependentLaunch) {
  const auto count = [](const char* body) {
    const std::string source = kgen::format(
        R"(#define WAIT asm volatile("griddepcontrol.wait;" ::: "memory");
           extern "C" __global__ void copy(const volatile int* x, int* y, int n) {{ {} }})",
        body);
    return find_early_accesses(kernel_named("copy", codegen::nvrtc::compile("copy", source, 90)))
        .size();
  };
  EXPECT_EQ(count("WAIT *y = *x;"), 0);
  EXPECT_EQ(count("const int early = *x; WAIT *y = early;"), 1);
  EXPECT_EQ(count("if (n) { WAIT } *y = *x;"), 2);
}

}  // namespace
}  // namespace kgen::sass
