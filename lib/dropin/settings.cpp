#include "lib/dropin/settings.h"

#include <sys/stat.h>
#include <uroce/device.h>

#include <charconv>

#include "lib/dropin/variables.h"
#include "pmd/kernel/descriptor.h"

namespace uroce::dropin {
namespace {

/// Programs probe a device with calls that they expect to fail, and a real one refuses in silence.
void drop_line(void* /*argument*/, const char* /*line*/) {}

/// Early, as a program may clear its environment.
[[gnu::constructor]] void read_settings() { settings(); }

}  // namespace

const Settings& settings() {
  // Never destroyed: exit handlers use the device too.
  static const auto* const all = [] {
    const auto* read =
        new Settings{.place = {variable(kRuntimeDirVariable), variable(kPrivateVariable)},
                     .direct_library = variable(kDirectLibraryVariable),
                     .direct_port = variable(kDirectPortVariable),
                     .verbose = !variable(kVerboseVariable).empty()};
    if (!read->verbose) uroce_set_log(drop_line, nullptr);
    return read;
  }();
  return *all;
}

// uroce-run starts the name with its own process id, which is then the program's.
bool Settings::is_first_of_private_job() const noexcept {
  const std::string& name = place.private_name;
  pid_t first = 0;
  std::from_chars(name.data(), name.data() + name.size(), first);
  return first == getpid();
}

// The same options in the same network namespace mean the same direct port.
std::filesystem::path device_folder() {
  if (!settings().is_direct()) return shared::device_folder(settings().place);
  struct stat network{};
  if (stat("/proc/self/ns/net", &network) != 0) refuse_with_errno("/proc/self/ns/net");
  const size_t port = std::hash<std::string>{}(settings().direct_port);
  auto folder = shared::runtime_folder(settings().place.runtime_dir) /
                text("direct-", network.st_ino, "-", port);
  std::filesystem::create_directory(folder);
  return folder;
}

}  // namespace uroce::dropin
