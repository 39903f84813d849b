#include "support/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "support/error.h"
#include "support/text.h"

namespace kgen {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;  // less the umask

[[noreturn]] void fail(const fs::path& path, const char* action, int error = errno) {
  const std::string message = kgen::format("{}: cannot {}: {}", escaped(path.string()), action,
                                           std::generic_category().message(error));
  switch (error) {
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case EEXIST:
    case ELOOP:
    case ENAMETOOLONG:
    case EACCES:
    case EPERM:
    case EROFS: throw InputError(message);
    default: throw MachineError(message);
  }
}

Descriptor open_file(const fs::path& path, int flags, const char* action) {
  Descriptor file(open(path.c_str(), flags | O_CLOEXEC, kNewFileMode));
  if (file.get() < 0) fail(path, action);
  return file;
}

std::string read_to_end(const Descriptor& file, const fs::path& path,
                        size_t enough_bytes = SIZE_MAX) {
  std::string content;
  char chunk[1 << 16];
  while (content.size() <= enough_bytes) {
    const ssize_t count = read(file.get(), chunk, sizeof chunk);
    if (count == 0) break;
    if (count > 0) {
      content.append(chunk, count);
    } else if (errno != EINTR) {
      fail(path, "read it");
    }
  }
  return content;
}

void write_all(const Descriptor& file, std::span<const std::string_view> pieces,
               const fs::path& path) {
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t count = write(file.get(), rest.data(), rest.size());
      if (count >= 0) {
        rest.remove_prefix(count);
      } else if (errno != EINTR) {
        fail(path, "write it");
      }
    }
  }
}

fs::path make_folder_of(const fs::path& path) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(path, "make its folder", error.value());
  return folder;
}

// Machines that share a folder may have equal process ids, so only O_EXCL makes a name ours.
std::pair<fs::path, Descriptor> create_aside(const fs::path& folder, const fs::path& destination) {
  static std::atomic<unsigned> serial = 0;
  while (true) {
    fs::path path = folder / kgen::format(".kgen-{}-{}.tmp", getpid(), serial++);
    Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode));
    if (file.get() >= 0) return {std::move(path), std::move(file)};
    if (errno != EEXIST) fail(destination, "write it");
  }
}

// NFS locks only files that are open for writing; elsewhere reading another user's file will do.
Descriptor open_lock_file(const fs::path& path) {
  make_folder_of(path);
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, kNewFileMode));
  if (file.get() >= 0) return file;
  return open_file(path, (errno == EACCES ? O_RDONLY : O_RDWR | O_CREAT) | O_NOFOLLOW, "lock it");
}

// Where a path leads once its missing folders are made. Step by step, since `new/../link` follows
// the link although `new` is not there yet.
fs::path resolved(const fs::path& path) {
  std::error_code unreadable;
  fs::path place;
  for (const fs::path& step : fs::absolute(path, unreadable)) {
    const fs::path next = fs::weakly_canonical(place / step, unreadable);
    place = unreadable ? place / step : next;
  }
  return place;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

FileContent::FileContent(const fs::path& path, size_t enough_bytes) {
  const Descriptor file = open_file(path, O_RDONLY, "read it");
  struct stat status{};
  if (fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
    void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start != MAP_FAILED) {
      mapping_ = {static_cast<const char*>(start), static_cast<size_t>(status.st_size)};
      return;
    }
  }
  buffer_ = read_to_end(file, path, enough_bytes);
}

FileContent::~FileContent() {
  if (!mapping_.empty()) munmap(const_cast<char*>(mapping_.data()), mapping_.size());
}

std::string read_file(const fs::path& path) {
  return read_to_end(open_file(path, O_RDONLY, "read it"), path);
}

void write_file_atomically(const fs::path& path, std::string_view content) {
  write_file_atomically(path, std::span(&content, 1));
}

void write_file_atomically(const fs::path& path, std::span<const std::string_view> pieces) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {  // a pipe or a device is written to, never replaced
    write_all(open_file(path, O_WRONLY, "write it"), pieces, path);
    return;
  }

  std::error_code unresolved;
  fs::path target = fs::canonical(path, unresolved);  // a symbolic link stays one
  if (unresolved) target = path;
  const fs::path folder = make_folder_of(target);
  const auto [aside, file] = create_aside(folder, path);
  try {
    if (exists) fchmod(file.get(), old.st_mode & 0777);
    write_all(file, pieces, path);
    if (fsync(file.get()) != 0) fail(path, "write it");
    if (rename(aside.c_str(), target.c_str()) != 0) fail(path, "replace it");
  } catch (...) {
    unlink(aside.c_str());
    throw;
  }
  // Makes the rename itself durable. Some file systems cannot, and the file is whole either way.
  const Descriptor directory(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory.get() >= 0) fsync(directory.get());
}

bool is_unfinished_write(const fs::path& path) {
  return path.filename().string().starts_with(".kgen-") && path.extension() == ".tmp";
}

std::error_code why_unwritable(const fs::path& folder) {
  std::error_code error;
  fs::path nearest = fs::absolute(folder, error);
  if (error) return error;
  while (nearest.has_relative_path() && !fs::exists(nearest, error))
    nearest = nearest.parent_path();
  // Only a folder that may be searched has a `.`.
  return {access((nearest / ".").c_str(), W_OK) == 0 ? 0 : errno, std::generic_category()};
}

bool is_same_file(const fs::path& one, const fs::path& other) {
  const fs::path first = resolved(one);
  const fs::path second = resolved(other);
  std::error_code missing;
  if (!fs::exists(first, missing)) return first == second;
  return fs::is_regular_file(first, missing) && fs::equivalent(first, second, missing);
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = resolved(path).lexically_relative(resolved(folder));
  return !relative.empty() && *relative.begin() != "..";
}

FileLock::FileLock(const fs::path& path, const std::function<void()>& on_wait)
    : file_(open_lock_file(path)) {
  if (flock(file_.get(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK && on_wait) on_wait();
  while (flock(file_.get(), LOCK_EX) != 0) {
    if (errno != EINTR) fail(path, "lock it");
  }
}

std::optional<FileLock> lock_if_possible(const fs::path& path,
                                         const std::function<void()>& on_wait) {
  try {
    return FileLock(path, on_wait);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace kgen
