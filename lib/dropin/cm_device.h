// The kernel's /dev/infiniband/rdma_cm, as the stock librdmacm uses it.
#pragma once

#include "lib/event_fd.h"
#include "roce/wire/bytes.h"

namespace uroce::dropin {

/// One opening of the device. Any thread may call it, and its functions throw Error.
class CmFile {
 public:
  CmFile() { refuse(ENODEV, "the connection manager is not offered to librdmacm yet"); }

  /// Readable while an event waits. The program is given a duplicate.
  [[nodiscard]] int fd() const { return events_.fd(); }

  /// Serves one command of rdma_user_cm.h, and returns how many bytes it took.
  size_t write(Bytes /*command*/) { refuse(ENOSYS, "unknown command on descriptor ", fd()); }

 private:
  lib::EventFd events_;
};

}  // namespace uroce::dropin
