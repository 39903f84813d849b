// Splits PTX into words, numbers, strings and single punctuation marks.
#pragma once

#include <string>
#include <string_view>

namespace kgen::emulator::ptx {

class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) { next(); }

  // A word keeps its dots, as in `ld.shared::cta.f32` and `%tid.x`, but directives written
  // without a space between them come apart. Empty at the end of the text.
  std::string_view peek() const { return token_; }
  std::string_view next();
  int line() const { return line_; }

  bool at_name() const;
  bool at_number() const;
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string_view expect_name();

  [[noreturn]] void fail_expecting(std::string_view what) const;
  [[noreturn]] void fail(std::string message) const;

 private:
  void skip_blanks();
  size_t token_length() const;

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

}  // namespace kgen::emulator::ptx
