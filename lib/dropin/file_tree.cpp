#include "lib/dropin/file_tree.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <array>

#include "lib/dropin/own_thread.h"
#include "pmd/kernel/folder_entries.h"

namespace uroce::dropin {

bool is_within(const fs::path& inner, const fs::path& outer) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

bool has_place(const fs::path& path, const Files& files) {
  const auto next = files.lower_bound(path);
  return next != files.end() && is_within(next->first, path);
}

std::string read_file(const fs::path& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0 && errno == ENOENT) return {};
  const Descriptor file = opened(fd, path.native());
  std::string content;
  std::array<char, 4096> part{};
  for (ssize_t size = 0; (size = read(fd, part.data(), part.size())) > 0;) {
    content.append(part.data(), size);
  }
  return content;
}

FolderLock::FolderLock(const fs::path& folder)
    : folder_(opened(open(folder.c_str(), O_RDONLY | O_CLOEXEC), folder.native())) {
  constexpr int kTries = 200;
  for (int tries = 0; tries < kTries; ++tries) {
    is_held_ = flock(folder_.get(), LOCK_EX | LOCK_NB) == 0;
    if (is_held_ || errno != EWOULDBLOCK) return;
    nap(std::chrono::milliseconds(1));
  }
}

// Closing would not unlock it if another thread has forked meanwhile.
FolderLock::~FolderLock() { flock(folder_.get(), LOCK_UN); }

void FileTree::update(const fs::path& top, const Files& files) const {
  for (auto entry = files.lower_bound(top); entry != files.end(); ++entry) {
    const auto& [path, file] = *entry;
    if (!is_within(path, top)) break;
    const fs::path place = place_of(path);
    fs::create_directories(file.kind == File::Kind::folder ? place : place.parent_path());
    if (file.kind == File::Kind::text) write(place, file.content + "\n");
    if (file.kind == File::Kind::link && symlink(file.content.c_str(), place.c_str()) != 0 &&
        errno != EEXIST) {
      refuse_with_errno("cannot make ", place.native());
    }
  }
}

// All writers use one temporary name, so what a killed one leaves goes with the next write.
void FileTree::write(const fs::path& place, const std::string& content) const {
  if (read_file(place) == content) return;
  const FolderLock lock(root_);
  const fs::path temporary = root_ / (lock.is_held() ? "new" : text("new-", gettid()));
  unlink(temporary.c_str());
  const Descriptor file = opened(
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444), temporary.native());
  // A short write sets no errno.
  errno = ENOSPC;
  if (::write(file.get(), content.data(), content.size()) != std::ssize(content) ||
      rename(temporary.c_str(), place.c_str()) != 0) {
    refuse_with_errno("cannot write ", place.native());
  }
}

// Another process may be removing the same files, so failures mean nothing.
void FileTree::prune(const fs::path& top, const Files& files) const {
  if (!has_place(top, files)) return remove_tree(place_of(top));
  // A link may lead out of the tree, to the system's own files.
  if (const auto file = files.find(top);
      file != files.end() && file->second.kind != File::Kind::folder)
    return;
  for (const std::string& name : names_in(place_of(top))) prune(top / name, files);
}

}  // namespace uroce::dropin
