#include "lib/dropin/redirect.h"

#include "lib/base/boundary.h"
#include "lib/dropin/file_tree.h"
#include "lib/dropin/listing.h"
#include "lib/dropin/own_thread.h"
#include "lib/dropin/settings.h"
#include "lib/dropin/sysfs.h"

namespace uroce::dropin {
namespace {

bool may_be_ours(std::string_view path) {
  return path.starts_with("/sys/class/infiniband") || path.starts_with("/dev/infiniband");
}

/// A real device's files stay reachable by name, for DPDK's drivers.
bool is_our_sysfs(const fs::path& path) {
  const std::array<fs::path, 2> tops = {listing.verbs.ibdev_path, listing.verbs.dev_path};
  return std::ranges::any_of(
      tops, [&](const fs::path& top) { return path == top.parent_path() || is_within(path, top); });
}

std::string redirected(std::string_view given, Use use) {
  fs::path path = fs::path(given).lexically_normal();
  const bool must_be_folder = !path.has_filename();
  if (must_be_folder) path = path.parent_path();

  const Files nodes = device_nodes();
  if (nodes.contains(path)) return "/dev/null";
  const bool is_node_folder = path == fs::path(kCmPath).parent_path();
  if (!is_node_folder && !is_our_sysfs(path)) return {};

  const FileTree tree(device_folder());
  if (is_node_folder) {
    tree.update(path, nodes);
  } else {
    refresh_sysfs(tree, path, use);
  }
  return must_be_folder ? tree.place_of(path) / "" : tree.place_of(path);
}

}  // namespace

Redirect::Redirect(const char* path, Use use) noexcept : given_(path) {
  if (path == nullptr || !may_be_ours(path) || sees_the_real_system()) return;
  const int earlier = errno;
  lib::errno_of([&] { ours_ = redirected(path, use); });
  errno = earlier;
}

}  // namespace uroce::dropin
