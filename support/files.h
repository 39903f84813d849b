// Reading files, replacing them atomically, and locking them. A failure that another path would
// cure is an InputError; one of the machine, such as a full disk, is a MachineError.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace kgen {

// A file's content. A regular file is mapped, so only the pages that are touched cost anything.
class FileContent {
 public:
  // A stream, which may never end, is read only until it has given more than `enough_bytes`.
  explicit FileContent(const std::filesystem::path& path, size_t enough_bytes = SIZE_MAX);
  ~FileContent();
  FileContent(const FileContent&) = delete;
  FileContent& operator=(const FileContent&) = delete;

  std::string_view bytes() const { return mapping_.empty() ? buffer_ : mapping_; }

 private:
  std::string_view mapping_;
  std::string buffer_;  // for what cannot be mapped, such as a pipe
};

std::string read_file(const std::filesystem::path& path);

// A clone that was made without Git LFS has a few lines of text in each large file's place.
inline constexpr const char* kLfsPointerProblem =
    "this is a Git LFS pointer, not the file itself; run `git lfs pull`";
inline bool is_lfs_pointer(std::string_view bytes) {
  return bytes.starts_with("version https://git-lfs");
}

// Writes aside, flushes to the disk and renames: readers, and whoever comes after a crash, see the
// old content or the new and nothing between. Makes the folders above `path` if they are missing.
void write_file_atomically(const std::filesystem::path& path, std::string_view content);
void write_file_atomically(const std::filesystem::path& path,
                           std::span<const std::string_view> pieces);

// Whether the name is one that those give to a file that they have not yet renamed.
bool is_unfinished_write(const std::filesystem::path& path);

// Why no file can be made in the folder, if so. Like a write, it allows for missing folders.
std::error_code why_unwritable(const std::filesystem::path& folder);

// These two see through links and `..`, and the files need not exist yet. A pipe or a device is
// the same as nothing, since writing to it replaces nothing.
bool is_same_file(const std::filesystem::path& one, const std::filesystem::path& other);
bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder);

// An open file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

// An exclusive lock among threads and processes. It ends with its holder, however that ends.
class FileLock {
 public:
  // Makes the file if it is missing. `on_wait` is called once if somebody else holds the lock.
  explicit FileLock(const std::filesystem::path& path, const std::function<void()>& on_wait = {});

 private:
  Descriptor file_;
};

// Gives nothing where no lock can be had: in a read-only folder, or on some shared file systems.
std::optional<FileLock> lock_if_possible(const std::filesystem::path& path,
                                         const std::function<void()>& on_wait = {});

}  // namespace kgen
