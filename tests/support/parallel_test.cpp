#include "support/parallel.h"

#include <gtest/gtest.h>

#include <stdexcept>
#include <vector>

namespace kgen {
namespace {

TEST(ParallelFor, VisitsEachIndexOnce) {
  std::vector<int> visits(1000);
  parallel_for(1000, [&](int64_t index) { ++visits[index]; });
  EXPECT_EQ(visits, std::vector<int>(1000, 1));
}

TEST(ParallelFor, PassesOnAnException) {
  const auto body = [](int64_t index) {
    if (index == 7) throw std::range_error("seven");
  };
  EXPECT_THROW(parallel_for(100, body), std::range_error);
}

}  // namespace
}  // namespace kgen
