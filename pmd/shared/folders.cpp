// RUNTIME/uroce-UID has a folder for each device: net-N for that of network namespace N, and
// private-NAME-N for a job's own.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <fstream>

#include "pmd/host/settings.h"
#include "pmd/kernel/folder_entries.h"
#include "pmd/rings/socket.h"
#include "pmd/shared/open.h"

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

size_t count_members(const fs::path& device) {
  const fs::path members = device / "members";
  // Looking makes us one more.
  return fs::exists(members) ? rings::Registry(rings::Folder(members)).everybody().size() - 1 : 0;
}

bool is_abandoned(const fs::path& device) {
  constexpr auto kGrace = std::chrono::minutes(1);
  const fs::path members = device / "members";
  const auto long_ago = fs::file_time_type::clock::now() - kGrace;
  if (fs::last_write_time(device) > long_ago) return false;
  if (!fs::exists(members)) return true;
  if (fs::last_write_time(members) > long_ago) return false;
  return count_members(device) == 0;
}

/// A job that was killed leaves its folder, so each new one clears up after those that seem over.
void sweep_private_devices(const fs::path& runtime) {
  for (const std::string& name : names_in(runtime)) {
    if (!name.starts_with(kPrivate)) continue;
    try {
      if (is_abandoned(runtime / name)) remove_tree(runtime / name);
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
      // Another process is removing it, or one of another version is using it.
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
  const std::string& name = checked_name(place);
  return text(name.empty() ? "net" : text(kPrivate, name), "-", network_namespace());
}

Descriptor lock_runtime_folder(const Place& place, int mode) {
  const fs::path runtime = runtime_folder(place.runtime_dir);
  Descriptor lock =
      opened(open(runtime.c_str(), O_RDONLY | O_CLOEXEC), "cannot open ", runtime.native());
  while (flock(lock.get(), mode) != 0 && errno == EINTR) continue;
  return lock;
}

}  // namespace

fs::path runtime_folder(const std::string& runtime_dir) {
  const fs::path base = runtime_dir.empty() ? "/dev/shm" : runtime_dir;
  // If this fails, making the folder in it says why.
  mkdir(base.c_str(), S_IRWXU);
  return rings::Folder(base / text("uroce-", outer_user_id())).path();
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

Descriptor hold_folder(const Place& place) {
  return checked_name(place).empty() ? Descriptor() : lock_runtime_folder(place, LOCK_SH);
}

void remove_private_device(const Place& place, bool is_member) {
  const fs::path folder = runtime_folder(place.runtime_dir) / folder_name(place);
  if (place.private_name.empty() || !fs::exists(folder)) return;
  const Descriptor lock = lock_runtime_folder(place, LOCK_EX);
  if (count_members(folder) == (is_member ? 1 : 0)) remove_tree(folder);
}

}  // namespace uroce::shared
