// The shared device: one address for all the processes of one user in one network namespace.
// It is free of DPDK. The functions throw Error.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "pmd/port.h"
#include "pmd/rings/membership.h"

namespace uroce::shared {

/// Says which device is meant.
struct Place {
  /// Where the user's folder, uroce-UID, is. Empty for /dev/shm.
  std::string runtime_dir;
  /// Empty for the device that uroced serves.
  std::string private_name;
  /// The address or interface of a device on UDP sockets; otherwise empty.
  std::string udp;
};

/// Gets the failures that happen outside any call of the program's.
using Log = void (*)(std::string_view line) noexcept;

// Both make the folder if need be, and refuse one that another user could open. A process may keep
// files of its own in them, under names that do not start with "members" or "monitors". Either
// may be removed at any time, and the next call makes it again.
std::filesystem::path runtime_folder(const std::string& runtime_dir);
std::filesystem::path device_folder(const Place& place);
/// Where each process, of any device, has the socket of its Monitor.
std::filesystem::path monitors_folder(const std::string& runtime_dir);

/// Where the device's processes meet.
rings::Membership::Location locate(const Place& place);

/// Unless another process has the device open.
void remove_private_device(const Place& place, bool is_member);

/// A lib::Device on such a port shares its QP numbers and CM ports with the other processes.
class Port : public pmd::Port {
 public:
  /// For the child of a fork(), which must have happened under the device's lock. It closes the
  /// parent's descriptors and touches nothing shared. The port attaches afresh when it is next
  /// needed, and the device then needs a new CmService.
  virtual void after_fork() noexcept = 0;
};

std::unique_ptr<Port> open_port(const Place& place, Log log);

}  // namespace uroce::shared
