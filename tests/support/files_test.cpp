#include "support/files.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <optional>
#include <thread>

#include "support/error.h"
#include "support/hash.h"
#include "support/spelling.h"
#include "tests/testing/errors.h"
#include "tests/testing/files.h"

namespace kgen {
namespace {

namespace fs = std::filesystem;
using testing::throws;

TEST(Files, AMissingFolderIsAsWritableAsTheNearestThingAboveIt) {
  const testing::ScratchDir scratch;
  EXPECT_FALSE(why_unwritable(scratch / "new/newer"));
  EXPECT_EQ(why_unwritable(scratch.write("file", "") / "new"), std::errc::not_a_directory);
}

TEST(Files, ReplacingKeepsLinksModesAndOpenReaders) {
  const testing::ScratchDir scratch;
  const fs::path file = scratch.write("file", "old");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("file", scratch / "link");
  const FileContent reader(file);

  write_file_atomically(scratch / "link", "new");
  EXPECT_EQ(read_file(file), "new");
  EXPECT_EQ(reader.bytes(), "old");
  EXPECT_TRUE(fs::is_symlink(scratch / "link"));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const testing::ScratchDir scratch;
  const fs::path file = scratch.write("file", "old");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{100, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto failed =
      throws<MachineError>([&] { write_file_atomically(file, std::string(200, 'x')); },
                           {file.string() + ": cannot write it"});
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_TRUE(failed);
  EXPECT_EQ(read_file(file), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
}

TEST(Files, AWrongPathIsBadInput) {
  const testing::ScratchDir scratch;
  EXPECT_TRUE(throws<InputError>([&] { read_file(scratch / "absent"); }, {"absent: cannot read"}));
  EXPECT_THROW(write_file_atomically(scratch.path(), "text"), InputError);
  EXPECT_THROW(write_file_atomically(scratch.write("file", "") / "below", "text"), InputError);
}

TEST(Files, APipeIsWrittenToAndReadFrom) {
  const testing::ScratchDir scratch;
  ASSERT_EQ(mkfifo((scratch / "pipe").c_str(), 0600), 0);
  const std::string text(200'000, 'x');
  const std::jthread writer([&] { write_file_atomically(scratch / "pipe", text); });
  EXPECT_TRUE(FileContent(scratch / "pipe").bytes() == text);
  EXPECT_TRUE(fs::is_fifo(scratch / "pipe"));
}

TEST(FileLock, TheSecondHolderHearsOfItsWait) {
  const testing::ScratchDir scratch;
  std::optional<FileLock> first(std::in_place, scratch / "locks/a");
  const FileLock unrelated(scratch / "locks/b", [] { ADD_FAILURE(); });
  const FileLock second(scratch / "locks/a", [&] { first.reset(); });
  EXPECT_FALSE(first);
}

TEST(Files, AreKnownUnderEverySpelling) {
  const testing::ScratchDir scratch;
  const fs::path file = scratch / "deep/er/a";
  write_file_atomically(file, "");
  fs::create_directory_symlink("deep/er", scratch / "link");
  fs::create_symlink(file, scratch / "soft");
  fs::create_hard_link(file, scratch / "hard");
  for (const char* other : {"soft", "hard", "link/./a", "new/../soft", "new/../link/../er//a"}) {
    EXPECT_TRUE(is_same_file(scratch / other, file)) << other;
  }
  EXPECT_TRUE(is_same_file(scratch / "link/new/b", scratch / "deep/er/new/b"));
  EXPECT_FALSE(is_same_file(scratch / "link/../a", scratch / "a"));
  EXPECT_FALSE(is_same_file("/dev/null", "/dev/null"));
  EXPECT_TRUE(lies_within(scratch / "link/new/b", scratch / "deep"));
  EXPECT_FALSE(lies_within(scratch / "deeper/b", scratch / "deep"));
}

// xxHash's own values for no input. Stored files depend on them.
TEST(Hash, IsXxh3) {
  EXPECT_EQ(checksum(""), 0x2d06800538d394c2u);
  EXPECT_EQ(fingerprint(""), "99aa06d3014798d86001c324468d497f");
}

TEST(Spelling, SuggestsOnlyWhatIsNear) {
  const std::string_view names[] = {"padding", "stride", "strides", "kernel_size"};
  EXPECT_EQ(nearest_name("strdie", names), "stride");
  EXPECT_EQ(nearest_name("STRIDES", names), "strides");
  EXPECT_EQ(nearest_name("kernelsize", names), "kernel_size");
  EXPECT_EQ(nearest_name("groups", names), std::nullopt);
  EXPECT_EQ(nearest_name("", names), std::nullopt);
}

}  // namespace
}  // namespace kgen
