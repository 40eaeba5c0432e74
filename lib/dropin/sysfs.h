// The files that Linux would show for the device.
#pragma once

#include <infiniband/verbs.h>

#include "lib/dropin/file_tree.h"
#include "lib/dropin/redirect.h"

namespace uroce::dropin {

/// What /dev/infiniband holds.
Files device_nodes();

/// Brings `path`, which is under /sys, up to date in the tree.
void refresh_sysfs(const FileTree& tree, const fs::path& path, Use use);

/// Writes all but the counters, for processes that cannot open the device themselves.
void publish_sysfs(const FileTree& tree, ibv_context* context);

}  // namespace uroce::dropin
