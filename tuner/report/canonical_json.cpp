#include "tuner/report/canonical_json.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/SHA256.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/json.h"

namespace kgen::report {
namespace {

using nlohmann::json;

// ECMAScript's Number::toString: the shortest digits that read back the same, with an exponent only
// below 1e-6 and from 1e21.
std::string number_text(double number) {
  KGEN_CHECK(std::isfinite(number), "JSON cannot hold {}", number);
  if (number == 0) return "0";
  if (number < 0) return "-" + number_text(-number);

  char buffer[32];
  char* end = std::to_chars(buffer, std::end(buffer), number, std::chars_format::scientific).ptr;
  const std::string scientific(buffer, end);
  const size_t exponent_at = scientific.find('e');
  const std::string mantissa = scientific.substr(0, exponent_at);
  const int exponent = std::stoi(scientific.substr(exponent_at + 1));
  if (exponent < -6 || exponent >= 21) return kgen::format("{}e{:+}", mantissa, exponent);

  std::string digits = mantissa;
  std::erase(digits, '.');
  if (exponent < 0) return "0." + std::string(-exponent - 1, '0') + digits;
  const size_t whole_digits = exponent + 1;
  if (digits.size() > whole_digits) return digits.insert(whole_digits, 1, '.');
  return digits.append(whole_digits - digits.size(), '0');
}

// Keys sort by UTF-16 code units. That is UTF-8's byte order, except that U+E000 to U+FFFF (lead
// bytes EE and EF) come after the characters that need surrogates (F0 to F4).
bool precedes_in_utf16(std::string_view left, std::string_view right) {
  const auto rank = [](unsigned char byte) {
    return byte == 0xee || byte == 0xef ? byte + 256 : byte;
  };
  return std::lexicographical_compare(left.begin(), left.end(), right.begin(), right.end(),
                                      [&](char a, char b) { return rank(a) < rank(b); });
}

class Writer {
 public:
  explicit Writer(bool indented) : indented_(indented) {}

  std::string text_of(const json& value) && {
    write(value, 0);
    return std::move(text_);
  }

 private:
  void write(const json& value, int depth) {
    if (value.is_object()) {
      write_object(value.get_ref<const json::object_t&>(), depth);
    } else if (value.is_array()) {
      write_array(value.get_ref<const json::array_t&>(), depth);
    } else if (value.is_number()) {
      text_ += number_text(value.get<double>());
    } else {
      text_ += json_text(value);  // escapes as the RFC does
    }
  }

  void write_object(const json::object_t& object, int depth) {
    std::vector<const json::object_t::value_type*> members;
    for (const auto& member : object) members.push_back(&member);
    std::sort(members.begin(), members.end(),
              [](auto* left, auto* right) { return precedes_in_utf16(left->first, right->first); });
    text_ += '{';
    for (const auto* member : members) {
      if (member != members.front()) text_ += ',';
      break_line(depth + 1);
      write(member->first, depth + 1);
      text_ += indented_ ? ": " : ":";
      write(member->second, depth + 1);
    }
    if (!members.empty()) break_line(depth);
    text_ += '}';
  }

  // A list of plain values, such as a shape, stays on one line.
  void write_array(const json::array_t& items, int depth) {
    const bool is_nested = !items.empty() && items.front().is_structured();
    text_ += '[';
    for (const json& item : items) {
      if (&item != &items.front()) text_ += indented_ && !is_nested ? ", " : ",";
      if (is_nested) break_line(depth + 1);
      write(item, depth + 1);
    }
    if (is_nested) break_line(depth);
    text_ += ']';
  }

  void break_line(size_t depth) {
    if (indented_) text_.append("\n").append(2 * depth, ' ');
  }

  bool indented_;
  std::string text_;
};

}  // namespace

std::string canonical_json(const json& value) { return Writer(false).text_of(value); }

std::string indented_json(const json& value) { return Writer(true).text_of(value) + "\n"; }

std::string sha256_digest(std::string_view bytes) {
  const llvm::ArrayRef<uint8_t> data(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  std::string digest = "sha256:";
  for (uint8_t byte : llvm::SHA256::hash(data)) digest += kgen::format("{:02x}", byte);
  return digest;
}

std::string document_digest(const json& document) {
  json content = json::object();
  for (const char* key : {"apiVersion", "kind", "spec"}) content[key] = document.at(key);
  if (content["kind"] == "ImplementationRevision") {
    for (json& list : content["spec"].at("support")) {  // these lists are sets
      auto names = list.get<std::vector<std::string>>();
      std::sort(names.begin(), names.end(), precedes_in_utf16);
      names.erase(std::unique(names.begin(), names.end()), names.end());
      list = names;
    }
  }
  return sha256_digest(canonical_json(content));
}

}  // namespace kgen::report
