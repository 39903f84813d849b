#include <gmock/gmock.h>

#include <cmath>

#include "support/bytes.h"
#include "support/element_type.h"
#include "support/memory_format.h"

namespace kgen {
namespace {

using enum ElementType;
using enum MemoryFormat;
using ::testing::ElementsAre;

TEST(ElementType, EveryNumberSurvivesAndEveryTieGoesToEven) {
  for (const ElementType type : {kFp16, kBf16}) {
    const uint16_t largest = narrow(static_cast<float>(largest_finite(type)), type);
    for (uint16_t bits = 0; bits < largest; ++bits) {
      const float low = widen(bits, type), high = widen(bits + 1, type);
      const float tie = low + (high - low) / 2;
      ASSERT_EQ(narrow(low, type), bits);
      ASSERT_EQ(narrow(-low, type), bits | 0x8000);
      ASSERT_EQ(narrow(tie, type), bits + bits % 2);
      ASSERT_EQ(narrow(std::nextafter(tie, low), type), bits);
      ASSERT_EQ(narrow(std::nextafter(tie, high), type), bits + 1);
    }
    EXPECT_TRUE(std::isnan(round_to(type, NAN)));
  }
}

TEST(ElementType, HasTheBitsAndLimitsOfItsStandard) {
  EXPECT_EQ(narrow(1, kFp16), 0x3c00);
  EXPECT_EQ(narrow(1, kBf16), 0x3f80);
  EXPECT_EQ(widen(1, kFp16), 0x1p-24F);
  EXPECT_EQ(round_to(kFp16, 65519), 65504);
  EXPECT_EQ(round_to(kFp16, -65520), -INFINITY);
  EXPECT_EQ(unit_roundoff(kFp16), 0x1p-11);
  EXPECT_EQ(unit_roundoff(kBf16), 0x1p-8);
}

TEST(ElementType, MakesIntegersAsCvtDoes) {
  const auto expect = [](float value, int32_t as_int32, int64_t as_int64) {
    EXPECT_EQ(load_bytes<int32_t>(encode_elements({&value, 1}, kInt32), 0), as_int32) << value;
    EXPECT_EQ(load_bytes<int64_t>(encode_elements({&value, 1}, kInt64), 0), as_int64) << value;
  };
  expect(-2.75F, -2, -2);
  expect(0x1p31F, INT32_MAX, int64_t{1} << 31);
  expect(INFINITY, INT32_MAX, INT64_MAX);
  expect(-INFINITY, INT32_MIN, INT64_MIN);
  expect(NAN, 0, INT64_MIN);
}

TEST(MemoryFormat, ChannelsLastMovesTheChannelsInnermost) {
  EXPECT_THAT(strides_in(kChannelsLast, std::vector<int64_t>{2, 3, 4, 5}),
              ElementsAre(60, 1, 15, 3));
  EXPECT_THAT(strides_in(kChannelsLast, std::vector<int64_t>{2, 3, 1, 1}), ElementsAre(3, 1, 1, 1));

  const std::vector<int64_t> shape = {1, 2, 1, 3};
  const std::vector<float> planes = {0, 1, 2, 10, 11, 12};
  const std::vector<float> pixels = reordered(planes, shape, kContiguous, kChannelsLast);
  EXPECT_THAT(pixels, ElementsAre(0, 10, 1, 11, 2, 12));
  EXPECT_EQ(reordered(pixels, shape, kChannelsLast, kContiguous), planes);
}

}  // namespace
}  // namespace kgen
