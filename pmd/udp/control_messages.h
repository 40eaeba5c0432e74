// The ancillary data of sendmsg() and recvmsg().
#pragma once

#include <sys/socket.h>

#include "roce/base/bytes.h"

namespace uroce::udp {

/// Room for all that one datagram or one error comes or goes with.
struct alignas(cmsghdr) ControlBuffer {
  std::array<uint8_t, 192> bytes;
};

/// `message.msg_control` must point to a ControlBuffer.
template <class T>
void add_control_message(msghdr& message, int level, int type, const T& value) {
  uint8_t* at = static_cast<uint8_t*>(message.msg_control) + message.msg_controllen;
  std::memset(at, 0, CMSG_SPACE(sizeof value));
  store(store(at, cmsghdr{CMSG_LEN(sizeof value), level, type}), value);
  message.msg_controllen += CMSG_SPACE(sizeof value);
}

/// A level and a type in one value, to switch on.
constexpr int control_key(int level, int type) { return level << 16 | type; }

/// Calls `handle` with the key and the data of each.
void for_each_control_message(msghdr& message, const auto& handle) {
  for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr;
       item = CMSG_NXTHDR(&message, item)) {
    handle(control_key(item->cmsg_level, item->cmsg_type), CMSG_DATA(item));
  }
}

}  // namespace uroce::udp
