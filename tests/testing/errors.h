// Checking an error's kind and its message at once, without the compile time of gMock.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string_view>

namespace kgen::testing {

inline ::testing::AssertionResult contains(std::string_view text,
                                           std::initializer_list<std::string_view> parts) {
  for (std::string_view part : parts) {
    if (text.find(part) == text.npos) {
      return ::testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
    }
  }
  return ::testing::AssertionSuccess();
}

// EXPECT_TRUE(throws<InputError>([&] { read(file); }, {"model.npy", "cut short"}));
template <typename Kind, typename Action>
::testing::AssertionResult throws(Action action, std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Kind& error) {
    return contains(error.what(), parts);
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace kgen::testing
