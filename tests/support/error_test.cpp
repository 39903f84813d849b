#include "support/error.h"

#include <gmock/gmock.h>

namespace kgen {
namespace {

using ::testing::ContainsRegex;
using ::testing::ThrowsMessage;

TEST(Error, BadInputStartsWithItsPlace) {
  EXPECT_STREQ(InputError({"a.yaml", 3, 7}, "no such op").what(), "a.yaml:3:7: no such op");
  EXPECT_STREQ(InputError(Location{"a.yaml"}, "is empty").what(), "a.yaml: is empty");
}

TEST(Error, BrokenInvariantNamesItself) {
  EXPECT_THAT([] { KGEN_CHECK(false, "rank is {}", 9); },
              ThrowsMessage<InternalError>(ContainsRegex("error_test.cpp:[0-9]+: rank is 9")));
}

}  // namespace
}  // namespace kgen
