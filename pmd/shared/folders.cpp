// RUNTIME/uroce-UID has a folder for each device: net-N for that of network namespace N,
// private-NAME-N for a job's own, and udp-NAME-N for that on a UDP address or interface.
#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>

#include "pmd/host/settings.h"
#include "pmd/kernel/folder_entries.h"
#include "pmd/shared/open.h"
#include "roce/base/random.h"

namespace uroce::shared {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrivate = "private-";

/// The id by which the user is known outside a user namespace, where many may each be root.
uint64_t outer_user_id() {
  const uint64_t own = geteuid();
  std::ifstream map("/proc/self/uid_map");
  if (!map && errno != ENOENT) refuse_with_errno("cannot read /proc/self/uid_map");
  for (uint64_t inner = 0, outer = 0, count = 0; map >> inner >> outer >> count;) {
    if (own - inner < count) return outer + (own - inner);
  }
  return own;
}

uint64_t network_namespace() {
  constexpr const char* kPath = "/proc/thread-self/ns/net";
  struct stat found{};
  if (stat(kPath, &found) != 0) refuse_with_errno("/proc must be mounted: ", kPath);
  return found.st_ino;
}

/// Not open if there is none.
Descriptor open_registry(const fs::path& device) {
  const fs::path path = device / "members/registry";
  const int fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
  return fd < 0 && errno == ENOENT ? Descriptor() : opened(fd, "cannot open ", path.native());
}

bool is_abandoned(const fs::path& device) {
  constexpr auto kGrace = std::chrono::minutes(1);
  if (fs::last_write_time(device) > fs::file_time_type::clock::now() - kGrace) return false;
  const Descriptor registry = open_registry(device);
  return !registry.is_open() || !rings::Registry::is_in_use(rings::LockFile(registry));
}

/// A job that was killed leaves its folder, so each new one clears up after those that seem over.
void sweep_private_devices(const fs::path& runtime) {
  for (const std::string& name : names_in(runtime)) {
    if (!name.starts_with(kPrivate)) continue;
    try {
      if (is_abandoned(runtime / name)) remove_tree(runtime / name);
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
      // Another process is removing it.
    }
  }
}

const std::string& checked_name(const Place& place) {
  const std::string& name = place.private_name;
  if (name.find('/') != std::string::npos) {
    refuse(EINVAL, "a private device cannot be named ", pmd::in_quotes(name), ": leave out the /");
  }
  return name;
}

std::string folder_name(const Place& place) {
  if (!place.udp.empty()) return text("udp-", place.udp, "-", network_namespace());
  const std::string& name = checked_name(place);
  return text(name.empty() ? "net" : text(kPrivate, name), "-", network_namespace());
}

}  // namespace

fs::path runtime_folder(const std::string& runtime_dir) {
  const fs::path base = runtime_dir.empty() ? "/dev/shm" : runtime_dir;
  // If this fails, making the folder in it says why.
  mkdir(base.c_str(), S_IRWXU);
  return rings::Folder::first_free(base / text("uroce-", outer_user_id())).path();
}

fs::path monitors_folder(const std::string& runtime_dir) {
  return runtime_folder(runtime_dir) / "monitors";
}

fs::path device_folder(const Place& place) {
  const std::string name = folder_name(place);
  const fs::path runtime = runtime_folder(place.runtime_dir);
  if (!place.private_name.empty() && !fs::exists(runtime / name)) sweep_private_devices(runtime);
  return rings::Folder(runtime / name).path();
}

// The key outlasts the folder. The file system's number is in it because containers that share a
// network namespace may each have a /dev/shm of their own.
rings::Membership::Location locate(const Place& place) {
  const fs::path device = device_folder(place);
  // A private device's time says when it was last used.
  utimensat(AT_FDCWD, device.c_str(), nullptr, 0);
  const fs::path base = device.parent_path().parent_path();
  std::array<char, PATH_MAX> real{};
  struct stat found{};
  if (realpath(base.c_str(), real.data()) == nullptr || stat(real.data(), &found) != 0) {
    refuse_with_errno("cannot examine ", base.native());
  }
  uint64_t key = found.st_dev;
  for (const char letter : text(real.data(), "/", outer_user_id(), "/", folder_name(place))) {
    key = Random(key + static_cast<uint8_t>(letter)).next();
  }
  return {rings::Folder(device / "members"), key};
}

void remove_private_device(const Place& place, bool is_member) {
  if (place.private_name.empty()) return;
  const fs::path folder = runtime_folder(place.runtime_dir) / folder_name(place);
  const Descriptor registry = open_registry(folder);
  const size_t members =
      registry.is_open() ? rings::Registry::slots_in(rings::LockFile(registry)).size() : 0;
  if (members <= (is_member ? 1 : 0)) remove_tree(folder);
}

}  // namespace uroce::shared
