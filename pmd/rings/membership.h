// How a process finds its device, and how the device's processes recognise each other.
//
// A device is its two lock files, and whoever has them open is a member. A new process normally
// finds them in the device's folder, which only the user can open. Nothing else is in the folder,
// so a member loses nothing if the folder is removed, or if it changes its user. Each member has
// two abstract sockets, a listener and a doorbell, which no cleaner can remove. If the folder has
// gone, a new process finds a listener in /proc/net/unix, and asks it for the files.
//
// Any user can call an abstract socket, or bind the name of a dead one. So both ends of a call
// check the other's user. A member that has changed its user gives the callee's password instead,
// which only members can read. So does each caller if either end is in a user namespace where other
// users look like the device's.
#pragma once

#include <functional>

#include "pmd/rings/folder.h"
#include "pmd/rings/registry.h"
#include "pmd/rings/socket.h"

namespace uroce::rings {

/// A short message between processes. The rings give it no meaning.
using Note = std::array<uint8_t, 48>;

/// The only message that a caller sends. Every version starts it with its number.
struct Greeting {
  enum class Kind : uint16_t {
    /// Brings a ring from the caller, and the caller's disconnect record.
    ring,
    /// The answer is a Note.
    question,
    /// From a new process. The answer brings the device's files.
    join,
  };

  uint32_t version = kVersion;
  Kind kind = Kind::ring;
  Slot slot{};
  /// For `join`, the key of the device that is meant.
  Token token{};
  Note question{};
  /// The callee's, from the registry.
  uint64_t password = 0;
};
static_assert(sizeof(Greeting) <= Message::kMaxSize);

/// No lock is held through these, so a forked child may keep them.
struct DeviceFiles {
  /// Where the registry holds a password for each slot. What lies before is for the device's use.
  static constexpr off_t kPasswordsOffset = 64 * 1024;

  Descriptor registry;
  /// For the connection manager's bindings, which may be many: each lock slows the search for the
  /// others in its file.
  Descriptor ports;
  /// Tells the device from the others of its network namespace.
  uint64_t key = 0;
};

/// An abstract socket address, which needs no allocation.
class SocketName {
 public:
  static SocketName of_listener(Token token) { return {token, "calls"}; }
  static SocketName of_doorbell(Token token) { return {token, "wakes"}; }

  operator std::string_view() const { return {name_.data(), name_.size() - 1}; }  // NOLINT

 private:
  SocketName(Token token, const char* use);

  std::array<char, sizeof "?uroce-0123456789ab-calls"> name_{};
};

/// One process's place in a device. Destroying it only closes, so a forked child may do it.
class Membership {
 public:
  struct Location {
    Folder folder;
    uint64_t key;
  };

  /// Joins the device, or founds it. A forked child gives its parent's files, and `locate` is then
  /// called only if those are no longer the device's. Throws Error.
  static Membership join(const std::function<Location()>& locate,
                         std::shared_ptr<const DeviceFiles> inherited = nullptr);

  /// Calls a member, and sends the greeting with `files`. On `done`, an answer comes to `socket`.
  /// Throws Error.
  Socket::Result call(Identity member, Greeting greeting, std::span<const int> files,
                      Socket& socket) const;
  /// Whether the caller that sent `greeting` runs as the device's user, or is a member.
  [[nodiscard]] bool admits(const Socket& caller, const Greeting& greeting) const;
  /// Answers a `join` from a caller that was admitted.
  void share_files(const Socket& caller, const Greeting& greeting) const;

  std::shared_ptr<const DeviceFiles> files;
  Registry registry;
  Socket listener;
  Socket doorbell;

 private:
  explicit Membership(std::shared_ptr<const DeviceFiles> device);

  /// The device's user. None if this process cannot tell that user from others.
  std::optional<uid_t> user_;
  uint64_t password_;
};

}  // namespace uroce::rings
