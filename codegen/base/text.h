// The pieces that generated CUDA C++ is written with. None of them takes text from a spec.
#pragma once

#include <string>
#include <vector>

#include "runtime/program/program.h"
#include "support/format.h"

namespace kgen::codegen {

// Indented lines.
class Code {
 public:
  template <typename... Args>
  void line(fmt::format_string<const Args&...> pattern, const Args&... args) {
    append(kgen::format(pattern, args...));
  }
  void append(std::string_view lines);

  void open(std::string_view head);  // "head {"
  void close(std::string_view tail = "");

  // A member of a configuration struct.
  template <typename T>
  void constant(std::string_view type, std::string_view name, const T& value) {
    line("static constexpr {} {} = {};", type, name, value);
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 0;
};

std::string float_literal(double value);
std::string_view cuda_name(ElementType type);  // in device/math.cuh

// A kernel's definition up to its first parameter.
std::string kernel_head(const runtime::Launch& launch);

// A kernel's parameters, kept in step with the arguments of its launch.
class Signature {
 public:
  explicit Signature(int cluster_blocks = 1) : cluster_blocks_(cluster_blocks) {}

  void add(std::string declaration, runtime::Argument argument);
  void reads(std::string_view name, runtime::Pointer pointer,
             ElementType type = ElementType::kFp32);
  void writes(std::string_view name, runtime::Pointer pointer,
              ElementType type = ElementType::kFp32);

  // Opens the kernel's definition, and gives the launch its arguments.
  void open_kernel(Code& code, runtime::Launch& launch) const;

 private:
  int cluster_blocks_;
  std::vector<std::string> declarations_;
  std::vector<runtime::Argument> arguments_;
};

}  // namespace kgen::codegen
