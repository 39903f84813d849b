// JSON as RFC 8785 writes it, and the digests that KernelIndex takes of it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace kgen::report {

std::string canonical_json(const nlohmann::json& value);

// The canonical form with line breaks and indentation, for files that people read.
std::string indented_json(const nlohmann::json& value);

// "sha256:" and 64 hexadecimal digits.
std::string sha256_digest(std::string_view bytes);

// The digest of a KernelIndex document, to which its metadata make no difference.
std::string document_digest(const nlohmann::json& document);

}  // namespace kgen::report
