// What a port adds if other processes have devices on it too, with the same addresses.
#pragma once

#include <memory>

#include "roce/cm/registry.h"
#include "roce/resource/resources.h"
#include "roce/transport/management_port.h"

namespace uroce::pmd {

struct FileId {
  uint64_t device = 0;
  uint64_t inode = 0;
};

class Sharing {
 public:
  virtual ~Sharing() = default;

  /// Called once, before the first QP is made. The port keeps its QP numbers apart from the other
  /// processes', and speaks through `management` for those that die.
  virtual void serve(roce::Resources& resources, roce::ManagementPort& management) = 0;

  virtual std::unique_ptr<cm::Registry> cm_registry(uint64_t secret) = 0;

  /// Whether frames still wait for room in the ring to another process.
  [[nodiscard]] virtual bool has_backlog() const { return false; }

  /// Whether the process that last sent frames runs on the caller's CPU, and so must wait while
  /// the caller spins. Any thread may call it.
  [[nodiscard]] virtual bool shares_cpu_with_peer() const { return false; }

  /// One process at a time may have an XRC domain on a file. False if another has.
  virtual bool claim_xrc_file(const FileId& file) = 0;
  virtual void release_xrc_file(const FileId& file) noexcept = 0;
};

}  // namespace uroce::pmd
