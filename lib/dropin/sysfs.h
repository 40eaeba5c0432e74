// The files that Linux would show for the device.
#pragma once

#include <infiniband/verbs.h>

#include "lib/dropin/file_tree.h"
#include "lib/dropin/redirect.h"

namespace uroce::dropin {

/// What /dev/infiniband holds.
Files device_nodes();

/// The symbolic links among the device's folders, and the absolute paths that they lead to.
std::map<fs::path, fs::path> sysfs_links();

/// Brings `wanted` up to date in the tree. It is under /sys, and has none of those links in it.
void refresh_sysfs(const FileTree& tree, const fs::path& wanted, Use use);

/// Writes all but the counters, for processes that cannot open the device themselves.
void publish_sysfs(const FileTree& tree, ibv_context* context);

}  // namespace uroce::dropin
