// Another network stack that shares our MAC and addresses, and gets the frames that we do not want.
#pragma once

#include "pmd/host/host_network.h"

namespace uroce::pmd {

class Tap {
 public:
  virtual ~Tap() = default;

  [[nodiscard]] virtual uint32_t interface_index() const = 0;
  /// Readable while read() has a frame; -1 if there is none.
  [[nodiscard]] virtual int descriptor() const { return -1; }

  /// Returns whether the other stack took the frame.
  virtual bool write(const Frame& frame) = 0;
  /// A frame that the other stack sends, valid until the next call. Never blocks.
  virtual std::optional<Frame> read() = 0;

  /// Throws Error.
  virtual void add_address(const Prefix& prefix) = 0;
  virtual void remove_address(const Prefix& prefix) = 0;
};

}  // namespace uroce::pmd
