#include "lib/device/device_name.h"

#include <mutex>
#include <set>

#include "roce/base/error.h"

namespace uroce::lib {
namespace {

struct Names {
  std::mutex mutex;
  std::set<unsigned> taken;
};

// Never destroyed, as a program may close a device from an exit handler.
Names& names() {
  static auto* const all = new Names;
  return *all;
}

}  // namespace

DeviceName::DeviceName() {
  const std::lock_guard guard(names().mutex);
  while (names().taken.contains(index_)) ++index_;
  const std::string name = text("uroce", index_);
  names().taken.insert(index_);
  verbs_.node_type = IBV_NODE_CA;
  verbs_.transport_type = IBV_TRANSPORT_IB;
  name.copy(verbs_.name, sizeof verbs_.name - 1);
}

DeviceName::~DeviceName() {
  const std::lock_guard guard(names().mutex);
  names().taken.erase(index_);
}

}  // namespace uroce::lib
