// The tensor core's arithmetic, against recorded H100 results and a plain statement of the model.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <fstream>
#include <random>

#include "tests/emulator/harness.h"
#include "tests/testing/files.h"

namespace kgen::emulator_test {
namespace {

struct Dot {
  std::array<float, 8> a{}, b{};
  float c = 0;
};

float from_bits(uint32_t bits) { return std::bit_cast<float>(bits); }
uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

// In integers: significands of 11 bits for the operands, and 24 for the accumulator.
float model(const Dot& dot) {
  struct Term {
    int64_t scaled;  // by 2^25 / 2^exponent
    int exponent;
  };
  const auto split = [](float value, int fraction_bits) {
    const int exponent = std::max(std::ilogb(value), -126);
    return Term{static_cast<int64_t>(std::ldexp(double{value}, fraction_bits - exponent)),
                exponent};
  };
  std::vector<Term> terms = {split(dot.c, 25)};
  for (int k = 0; k < 8; ++k) {
    const Term a = split(dot.a[k], 10), b = split(dot.b[k], 10);
    terms.push_back({a.scaled * b.scaled * 32, a.exponent + b.exponent});
  }
  std::erase_if(terms, [](const Term& term) { return term.scaled == 0; });
  int top = -300;
  for (const Term& term : terms) top = std::max(top, term.exponent);
  int64_t sum = 0;
  for (const Term& term : terms)
    sum += term.scaled / (int64_t{1} << std::min(top - term.exponent, 60));
  const int64_t unit = int64_t{1} << std::max<int>(std::bit_width<uint64_t>(std::abs(sum)) - 24, 0);
  return std::ldexp(static_cast<float>(sum - sum % unit), top - 25);
}

// Each thread loads a0-a3, b0, b1, two spare words and c0-c3, and stores d0-d3.
constexpr const char* kLoad = R"(
  mov.u32 %r0, %ntid.x;  mad.lo.u32 %r0, %block, %r0, %t;  mad.wide.u32 %rd0, %r0, 48, %in;
  ld.global.v4.b32 {%r1, %r2, %r3, %r4}, [%rd0];  ld.global.v2.b32 {%r5, %r6}, [%rd0+16];
  ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%rd0+32];)";
constexpr const char* kStore =
    "mad.wide.u32 %rd0, %r0, 16, %out; st.global.v4.f32 [%rd0], {%f0, %f1, %f2, %f3};";
constexpr const char* kMma = R"(
  mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%f0, %f1, %f2, %f3}, {%r1, %r2, %r3, %r4},
      {%r5, %r6}, {%f0, %f1, %f2, %f3};)";
// The four warps share warp 0's B.
constexpr const char* kWgmma = R"(
  st.shared.b32 [%my_smem], %r5;  st.shared.b32 [%my_smem+512], %r6;  fence.proxy.async;  bar.sync 0;
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%f0, %f1, %f2, %f3}, {%r1, %r2, %r3, %r4}, 0x200040, 1, 1, 1;
  wgmma.commit_group.sync.aligned;  wgmma.wait_group.sync.aligned 0;)";

class TensorCore : public EmulatorTest {
 protected:
  // Eight at a time, on the diagonal of the first warp's product in each block.
  std::vector<float> compute(const std::vector<Dot>& dots, const char* product) {
    const size_t blocks = (dots.size() + 7) / 8;
    std::vector<float> words(blocks * 128 * 12);
    const auto thread_of = [](size_t i, size_t q) { return i / 8 * 128 + 4 * (i % 8) + q; };
    for (size_t i = 0; i < dots.size(); ++i) {
      for (size_t k = 0; k < 8; ++k) {
        words[12 * thread_of(i, k % 4) + 2 * (k / 4)] = dots[i].a[k];
        words[12 * thread_of(i, k % 4) + 4 + k / 4] = dots[i].b[k];
      }
      words[12 * thread_of(i, i % 8 / 2) + 8 + i % 2] = dots[i].c;
    }
    in = upload(words);
    out = allocate(blocks * 128 * 16);
    run(std::string(kLoad) + product + kStore,
        {.threads = 128, .blocks = static_cast<unsigned>(blocks), .shared_bytes = 1024});
    const auto all = download<float>(out, blocks * 128 * 4);
    std::vector<float> results;
    for (size_t i = 0; i < dots.size(); ++i)
      results.push_back(all[4 * thread_of(i, i % 8 / 2) + i % 2]);
    return results;
  }

  void expect_bits(const std::vector<Dot>& dots, const std::vector<float>& expected) {
    for (const char* product : {kMma, kWgmma}) {
      const std::vector<float> results = compute(dots, product);
      for (size_t i = 0; i < dots.size(); ++i) {
        ASSERT_EQ(bits_of(results[i]), bits_of(expected[i])) << "case " << i << product;
      }
    }
  }
};

TEST_F(TensorCore, MatchesEveryResultRecordedOnAnH100) {
  const auto folder = testing::test_data("h100-tf32");
  if (!folder) GTEST_SKIP() << "the recorded results, h100-tf32, are not in the test data";
  const auto read = [&](const char* name, int base) {
    std::vector<float> values;
    std::ifstream file(*folder / name);
    for (std::string word; file >> word;)
      values.push_back(from_bits(std::stoul(word, nullptr, base)));
    return values;
  };
  const auto a = read("a_H100_tf32.txt", 16), b = read("b_H100_tf32.txt", 16);
  const auto c = read("c_H100_fp32.txt", 2), d = read("d_H100_fp32.txt", 2);
  ASSERT_EQ(d.size(), 5000u);
  std::vector<Dot> dots(d.size());
  for (size_t i = 0; i < dots.size(); ++i) {
    std::copy_n(&a.at(4 * i), 4, dots[i].a.begin());
    std::copy_n(&b.at(4 * i), 4, dots[i].b.begin());
    dots[i].c = c.at(i);
  }
  expect_bits(dots, d);
}

TEST_F(TensorCore, MatchesTheModelOverTheWholeRangeOfExponents) {
  std::mt19937 random(1);
  const auto draw = [&](int exponent) {
    if (random() % 8 == 0) return 0.0f;
    const float significand = from_bits(0x3f800000 | (random() & 0x807fffff));
    return std::ldexp(significand, exponent + static_cast<int>(random() % 5));
  };
  std::vector<Dot> dots;
  std::vector<float> expected;
  while (dots.size() < 8000) {
    const int exponent = static_cast<int>(random() % 230) - 120;
    const int a_exponent =
        std::clamp(static_cast<int>(random() % 250) - 130, exponent - 120, exponent + 120);
    Dot dot{.c = draw(exponent - 10 + static_cast<int>(random() % 20))};
    for (int k = 0; k < 8; ++k) {
      dot.a[k] = draw(a_exponent);
      dot.b[k] = draw(exponent - a_exponent);
    }
    const float result = model(dot);
    if (!std::isnormal(result)) continue;
    dots.push_back(dot);
    expected.push_back(result);
  }
  expect_bits(dots, expected);
}

TEST_F(TensorCore, TruncatesAndPropagatesSpecialValues) {
  const float nan = from_bits(0x7fffffff);
  expect_bits({{.a = {from_bits(0x3f801fff)}, .b = {1}},
               {.a = {-0x1p-25f}, .b = {1}, .c = 1},  // kept, so the sum is cut down
               {.a = {-0x1p-26f}, .b = {1}, .c = 1},  // cut away
               {.a = {INFINITY}, .b = {-2}},
               {.a = {INFINITY}, .b = {0}},
               {.a = {0}, .b = {nan}},
               {.a = {1}, .b = {1}, .c = nan},
               {.a = {0x1p100f}, .b = {0x1p100f}},
               {.c = 0x1p-140f}},
              {1, from_bits(0x3f7fffff), 1, -INFINITY, nan, nan, nan, INFINITY, 0x1p-140f});
}

TEST_F(TensorCore, WgmmaTakesEveryWidth) {
  for (int n = 8; n <= 256; n += 8) {
    // Column c of B is all c, and A is all 1 but negated by its scale: column c of D is -8 * c.
    std::string registers;
    for (int i = 0; i < n / 2; ++i) registers += (i ? ", %d" : "%d") + std::to_string(i);
    const std::string body = R"(.reg .f32 %d<128>;
      cvt.rn.f32.u32 %f0, %t;  mad.lo.u32 %r0, %t, 16, %smem;
      st.shared.v4.f32 [%r0], {%f0, %f0, %f0, %f0};  fence.proxy.async;  bar.sync 0;
      wgmma.fence.sync.aligned;
      wgmma.mma_async.sync.aligned.m64n)" +
                             std::to_string(n) + "k8.f32.tf32.tf32 {" + registers + R"(},
          {0f3f800000, 0f3f800000, 0f3f800000, 0f3f800000}, 0x800000040, 0, -1, 1;
      wgmma.commit_group.sync.aligned;  wgmma.wait_group.sync.aligned 0;
      st.global.f32 [%my_out], %d)" +
                             std::to_string(n / 2 - 1) + ";";
    const auto last = run(body, {.threads = 256});
    for (int t = 0; t < 256; ++t)
      ASSERT_EQ(from_bits(last[t]), -8 * (n - 7 + 2 * (t % 4))) << "N = " << n;
  }
}

}  // namespace
}  // namespace kgen::emulator_test
