#include "lib/dropin/redirect.h"

#include <cstring>

#include "lib/base/boundary.h"
#include "lib/dropin/file_tree.h"
#include "lib/dropin/own_thread.h"
#include "lib/dropin/settings.h"
#include "lib/dropin/start_check.h"
#include "lib/dropin/sysfs.h"
#include "lib/dropin/sysfs_layout.h"

namespace uroce::dropin {
namespace {

/// Empty if `at` is no open folder.
fs::path absolute_path(const fs::path& path, int at) {
  if (path.is_absolute()) return path;
  std::error_code failed;
  const fs::path base = at == AT_FDCWD ? fs::current_path(failed)
                                       : fs::read_symlink(text("/proc/self/fd/", at), failed);
  return failed ? fs::path() : base / path;
}

/// A real device's files are not among these. They stay reachable by name, for DPDK's drivers.
struct OurPaths {
  std::map<fs::path, fs::path> links = sysfs_links();
  Files nodes = device_nodes();
  fs::path platform = kPlatformFolder;
  fs::path abi_version = fs::path(kVerbsClass) / "abi_version";

  [[nodiscard]] bool contains(const fs::path& path) const {
    return is_within(path, platform) || links.contains(path) || nodes.contains(path) ||
           path == abi_version || std::ranges::count(kAddedFolders, path.native()) != 0;
  }
};

struct Walk {
  /// Where the path leads if its last name is not followed as a link, and if it is.
  fs::path named = "/";
  fs::path followed = "/";
  bool met_ours = false;
};

/// Follows the path as the kernel would, if the device's links were the only ones.
Walk walk(const fs::path& path, const OurPaths& ours) {
  Walk result;
  for (const fs::path& name : path.relative_path()) {
    result.named = result.followed;
    if (name == "..") result.named = result.named.parent_path();
    if (name != ".." && name != "." && !name.empty()) result.named /= name;
    const auto link = ours.links.find(result.named);
    result.followed = link != ours.links.end() ? link->second : result.named;
    result.met_ours |= ours.contains(result.named);
  }
  return result;
}

std::string redirected(const fs::path& given, Use use) {
  const fs::path first = given.relative_path().empty() ? "" : *given.relative_path().begin();
  if (first != "sys" && first != "dev") return {};
  const OurPaths ours;
  const Walk path = walk(given, ours);
  if (!path.met_ours) return {};
  // It has left the device's folders again by "..", which the kernel could not have followed.
  if (!ours.contains(path.named)) return path.named;
  if (ours.nodes.contains(path.named)) return "/dev/null";

  if (path.named == kVerbsClass && use == Use::read) check_for_static_libibverbs();

  const FileTree tree(device_folder());
  if (path.named == kNodeFolder) {
    tree.update(path.named, ours.nodes);
  } else {
    refresh_sysfs(tree, path.followed, use);
  }
  const fs::path place = tree.place_of(path.named);
  return given.has_filename() ? place : place / "";
}

}  // namespace

bool may_be_ours(const char* path) noexcept {
  return path != nullptr && std::strstr(path, kPathKeyword) != nullptr && !sees_the_real_system();
}

Redirect::Redirect(const char* path, Use use, int at) noexcept : given_(path) {
  if (!may_be_ours(path)) return;
  const int earlier = errno;
  lib::errno_of([&] { ours_ = redirected(absolute_path(path, at), use); });
  errno = earlier;
}

void undo_redirect(char* path) noexcept {
  lib::errno_of([&] {
    const std::string root = fs::canonical(device_folder());
    if (!is_within(path, root)) return;
    std::memmove(path, path + root.size(), std::strlen(path + root.size()) + 1);
  });
}

}  // namespace uroce::dropin
