#include "emulator/ptx/lexer.h"

#include <algorithm>
#include <utility>

#include "emulator/base/text.h"
#include "emulator/ptx/syntax.h"

namespace kgen::emulator::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}

}  // namespace

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      length = rest_.find("*/", 2);
      if (length == std::string_view::npos) fail("this comment never ends");
      length += 2;
      line_ += static_cast<int>(std::count(rest_.begin(), rest_.begin() + length, '\n'));
    } else if (rest_[0] == '\n') {
      ++line_;
    } else if (rest_[0] != ' ' && rest_[0] != '\t' && rest_[0] != '\r') {
      return;
    }
    rest_.remove_prefix(length);
  }
}

size_t Lexer::token_length() const {
  if (rest_.empty()) return 0;
  const char first = rest_[0];
  size_t end = 1;
  if (first == '"') {
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) fail("this string never ends");
    return end + 1;
  }
  if (!starts_name(first) && !is_digit(first) && first != '.') return 1;
  for (; end < rest_.size(); ++end) {
    const char c = rest_[end];
    if (starts_name(c) || is_digit(c) || (c == '.' && first != '.')) continue;
    if (rest_.substr(end, 2) == "::") {
      ++end;
      continue;
    }
    const bool exponent_sign = (c == '+' || c == '-') && is_digit(first) &&
                               (rest_[end - 1] | 0x20) == 'e' && rest_.find('.') < end;
    if (!exponent_sign) break;
  }
  return end;
}

std::string_view Lexer::next() {
  skip_blanks();
  const std::string_view token = rest_.substr(0, token_length());
  rest_.remove_prefix(token.size());
  return std::exchange(token_, token);
}

bool Lexer::at_name() const { return !token_.empty() && starts_name(token_[0]); }
bool Lexer::at_number() const { return !token_.empty() && is_digit(token_[0]); }

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) fail_expecting(concat("'", token, "'"));
}

std::string_view Lexer::expect_name() {
  if (!at_name()) fail_expecting("a name");
  return next();
}

void Lexer::fail_expecting(std::string_view what) const {
  fail(token_.empty() ? concat("expected ", what, ", but the text ends")
                      : concat("expected ", what, ", not '", token_.substr(0, 60), "'"));
}

void Lexer::fail(std::string message) const { throw Error{line_, std::move(message)}; }

}  // namespace kgen::emulator::ptx
