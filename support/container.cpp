#include "support/container.h"

#include <cstddef>

#include "support/bytes.h"
#include "support/files.h"
#include "support/hash.h"

namespace kgen {
namespace {

// The same in every version, so that any release can tell a newer file from a damaged one. The
// sections' sizes follow it, 8 bytes each, and then the sections.
struct Header {
  char magic[8];
  uint64_t checksum;  // of everything after it, the version included
  uint32_t version;
  uint32_t section_count;
  uint64_t file_bytes;
};
static_assert(sizeof(Header) == 32);

uint64_t checksum_of_file(std::string_view bytes) {
  return checksum(bytes.substr(offsetof(Header, version)));
}

}  // namespace

std::string pack_container(const ContainerFormat& kind,
                           std::span<const std::string_view> sections) {
  Header header{.version = kind.version,
                .section_count = static_cast<uint32_t>(sections.size()),
                .file_bytes = sizeof(Header)};
  kind.magic.copy(header.magic, sizeof header.magic);
  for (std::string_view section : sections) header.file_bytes += sizeof(uint64_t) + section.size();

  std::string bytes(bytes_of(header));
  bytes.reserve(header.file_bytes);
  for (std::string_view section : sections) bytes += bytes_of(uint64_t{section.size()});
  for (std::string_view section : sections) bytes += section;
  bytes.replace(offsetof(Header, checksum), sizeof(uint64_t), bytes_of(checksum_of_file(bytes)));
  return bytes;
}

std::vector<std::string_view> unpack_container(const ContainerFormat& kind, std::string_view bytes,
                                               const std::string& origin) {
  if (is_lfs_pointer(bytes)) throw DamagedFileError(origin + ": " + kLfsPointerProblem);
  if (!bytes.starts_with(kind.magic)) {
    throw DamagedFileError(kgen::format("{}: this is not a kgen {}", origin, kind.noun));
  }
  if (bytes.size() < sizeof(Header)) throw damage_in(kind, origin, "its header is cut short");
  const auto header = load_bytes<Header>(bytes);
  if (header.file_bytes != bytes.size()) {
    throw damage_in(kind, origin,
                    kgen::format("it has {} bytes, not {}", bytes.size(), header.file_bytes));
  }
  if (header.checksum != checksum_of_file(bytes)) {
    throw damage_in(kind, origin, "its checksum does not match");
  }
  if (header.version > kind.version) {
    throw NewerFormatError(kgen::format(
        "{}: this {} has format version {}, and this kgen reads up to {}; upgrade kgen", origin,
        kind.noun, header.version, kind.version));
  }

  const std::string_view sizes = bytes.substr(sizeof(Header));
  if (header.section_count > sizes.size() / sizeof(uint64_t)) {
    throw damage_in(kind, origin, "its table of sections runs past its end");
  }
  std::string_view rest = sizes.substr(header.section_count * sizeof(uint64_t));
  std::vector<std::string_view> sections;
  for (size_t index = 0; index < header.section_count; ++index) {
    const auto size = load_bytes<uint64_t>(sizes, index * sizeof(uint64_t));
    if (size > rest.size()) throw damage_in(kind, origin, "a section runs past its end");
    sections.push_back(rest.substr(0, size));
    rest.remove_prefix(size);
  }
  return sections;
}

DamagedFileError damage_in(const ContainerFormat& kind, const std::string& origin,
                           std::string_view problem) {
  return DamagedFileError(kgen::format("{}: this {} is damaged: {}; copy it again or tune again",
                                       origin, kind.noun, problem));
}

}  // namespace kgen
