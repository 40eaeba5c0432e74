#include "lib/dropin/settings.h"

#include <sys/stat.h>
#include <uroce/device.h>

#include "lib/descriptor.h"
#include "lib/dropin/variables.h"

namespace uroce::dropin {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Programs probe a device with calls that they expect to fail, and a real one refuses in silence.
void drop_line(void* /*argument*/, const char* /*line*/) {}

/// Early, as a program may clear its environment.
[[gnu::constructor]] void read_settings() { settings(); }

}  // namespace

const Settings& settings() {
  // Never destroyed: exit handlers use the device too.
  static const auto* const all = [] {
    const auto* read = new Settings{.runtime_dir = variable(kRuntimeDirVariable),
                                    .private_name = variable(kPrivateVariable),
                                    .direct_library = variable(kDirectLibraryVariable),
                                    .direct_port = variable(kDirectPortVariable),
                                    .verbose = !variable(kVerboseVariable).empty()};
    if (!read->verbose) uroce_set_log(drop_line, nullptr);
    return read;
  }();
  return *all;
}

std::filesystem::path device_folder() {
  struct stat network{};
  if (stat("/proc/self/ns/net", &network) != 0) lib::refuse_with_errno("/proc/self/ns/net");
  const std::filesystem::path base =
      settings().runtime_dir.empty() ? text("/dev/shm/uroce-", geteuid()) : settings().runtime_dir;
  const auto folder =
      base / text("direct-", network.st_ino, "-", std::hash<std::string>{}(settings().direct_port));
  for (const auto& path : {base, folder}) {
    struct stat found{};
    if ((mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) || lstat(path.c_str(), &found) != 0) {
      lib::refuse_with_errno("cannot make ", path.native());
    }
    if (found.st_uid != geteuid()) refuse(EACCES, path.native(), " is another user's");
  }
  return folder;
}

}  // namespace uroce::dropin
