// Answers the questions of rdma(8) in place of the kernel.
//
// The program's NETLINK_RDMA socket is really of NETLINK_USERSOCK, which any kernel has, and the
// answers are sent to it from itself. Only sendto() is answered. librdmacm and others that ask
// through libnl get an error, and turn to sysfs as they do on a kernel without RDMA netlink.
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>

#include <algorithm>
#include <vector>

#include "lib/base/boundary.h"
#include "lib/dropin/file_tree.h"
#include "lib/dropin/interpose.h"
#include "lib/dropin/listing.h"
#include "lib/dropin/own_thread.h"
#include "pmd/kernel/folder_entries.h"
#include "roce/base/bytes.h"

namespace uroce::dropin {
namespace {

constexpr uint32_t kNetlinkDeviceIndex = 0;
constexpr uint32_t kNetlinkPortIndex = 1;

class Attributes {
 public:
  template <class Value>
  void add(uint16_t type, const Value& value) {
    add_bytes(type, &value, sizeof value);
  }
  void add(uint16_t type, const std::string& value) {
    add_bytes(type, value.c_str(), value.size() + 1);
  }
  void add(uint16_t type, const Attributes& nested) {
    add_bytes(type | NLA_F_NESTED, nested.bytes_.data(), nested.bytes_.size());
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  void add_bytes(uint16_t type, const void* value, size_t size) {
    const nlattr header{static_cast<uint16_t>(sizeof header + size), type};
    bytes_.append(reinterpret_cast<const char*>(&header), sizeof header);
    bytes_.append(static_cast<const char*>(value), size);
    bytes_.resize(NLA_ALIGN(bytes_.size()));
  }

  std::string bytes_;
};

fs::path sysfs_path(const fs::path& name) { return listing.verbs.ibdev_path / name; }

std::string sysfs_text(const fs::path& name) {
  const std::string content = read_file(sysfs_path(name));
  return content.substr(0, content.find('\n'));
}

/// The number with which the file starts, as in "4: ACTIVE".
template <class Number>
Number sysfs_number(const fs::path& name) {
  return static_cast<Number>(std::strtoull(sysfs_text(name).c_str(), nullptr, 0));
}

uint64_t sysfs_guid(const fs::path& name) {
  std::string digits = sysfs_text(name);
  std::erase(digits, ':');
  return std::strtoull(digits.c_str(), nullptr, 16);
}

void describe_device(Attributes& answer) {
  answer.add(RDMA_NLDEV_ATTR_FW_VERSION, sysfs_text("fw_ver"));
  answer.add(RDMA_NLDEV_ATTR_NODE_GUID, sysfs_guid("node_guid"));
  answer.add(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, sysfs_guid("sys_image_guid"));
  answer.add(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, sysfs_number<uint8_t>("node_type"));
  answer.add(RDMA_NLDEV_ATTR_DEV_PROTOCOL, std::string("roce"));
}

void describe_port(Attributes& answer) {
  answer.add(RDMA_NLDEV_ATTR_PORT_STATE, sysfs_number<uint8_t>("ports/1/state"));
  answer.add(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, sysfs_number<uint8_t>("ports/1/phys_state"));
  for (const std::string& name : names_in(sysfs_path("device/net"))) {
    answer.add(RDMA_NLDEV_ATTR_NDEV_INDEX, if_nametoindex(name.c_str()));
    answer.add(RDMA_NLDEV_ATTR_NDEV_NAME, name);
  }
}

/// Throws EOPNOTSUPP for a question that has no answer here.
Attributes answer_to(const nlmsghdr& question) {
  Attributes answer;
  answer.add(RDMA_NLDEV_ATTR_DEV_INDEX, kNetlinkDeviceIndex);
  answer.add(RDMA_NLDEV_ATTR_DEV_NAME, std::string(listing.verbs.name));
  // Of a device, this is how many ports it has.
  answer.add(RDMA_NLDEV_ATTR_PORT_INDEX, kNetlinkPortIndex);
  switch (question.nlmsg_type) {
    case RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET):
      describe_device(answer);
      return answer;
    case RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_PORT_GET):
      describe_port(answer);
      return answer;
    default:
      refuse(EOPNOTSUPP, "RDMA netlink message ", question.nlmsg_type, " is not supported");
  }
}

class Replies {
 public:
  Replies(int socket, const nlmsghdr& question) : socket_(socket), question_(question) {
    // Sending to the kernel would have given an unbound socket its address.
    std::ignore = bind(socket, address(), sizeof own_);
    socklen_t size = sizeof own_;
    getsockname(socket, address(), &size);
  }

  void send_all() {
    const bool is_dump = (question_.nlmsg_flags & NLM_F_DUMP) != 0;
    const int error = lib::errno_of([&] {
      const Attributes answer = answer_to(question_);
      send(question_.nlmsg_type, is_dump ? NLM_F_MULTI : 0, answer.bytes().data(),
           answer.bytes().size());
    });
    const nlmsgerr outcome{-error, question_};
    if (error == 0 && is_dump) return send(NLMSG_DONE, NLM_F_MULTI, &error, sizeof error);
    if (error != 0 || (question_.nlmsg_flags & NLM_F_ACK) != 0) {
      send(NLMSG_ERROR, NLM_F_CAPPED, &outcome, sizeof outcome);
    }
  }

 private:
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&own_); }

  void send(uint16_t type, uint16_t flags, const void* body, size_t size) {
    nlmsghdr header{static_cast<uint32_t>(sizeof header + size), type, flags, question_.nlmsg_seq,
                    own_.nl_pid};
    std::array<iovec, 2> parts{{{&header, sizeof header}, {const_cast<void*>(body), size}}};
    const msghdr message{&own_, sizeof own_, parts.data(), parts.size()};
    sendmsg(socket_, &message, MSG_DONTWAIT);
  }

  int socket_;
  nlmsghdr question_;
  sockaddr_nl own_{.nl_family = AF_NETLINK};
};

/// NETLINK_USERSOCK has no kernel side, so no other program sends to address 0 on it.
bool is_for_rdma_netlink(int socket, const sockaddr* to, socklen_t size) {
  if (to == nullptr || size < sizeof(sockaddr_nl) || to->sa_family != AF_NETLINK) return false;
  const auto address = load<sockaddr_nl>(reinterpret_cast<const uint8_t*>(to));
  int protocol = 0;
  socklen_t protocol_size = sizeof protocol;
  return address.nl_pid == 0 && address.nl_groups == 0 &&
         getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &protocol_size) == 0 &&
         protocol == NETLINK_USERSOCK;
}

}  // namespace
}  // namespace uroce::dropin

using namespace uroce::dropin;

UROCE_STAND_IN(int, socket, int family, int type, int protocol) {
  const bool is_ours = family == AF_NETLINK && protocol == NETLINK_RDMA && !sees_the_real_system();
  return UROCE_HIDDEN(socket)(family, type, is_ours ? NETLINK_USERSOCK : protocol);
}

UROCE_STAND_IN(ssize_t, sendto, int socket, const uint8_t* bytes, size_t size, int flags,
               const sockaddr* to, socklen_t to_size) {
  if (size < sizeof(nlmsghdr) || !is_for_rdma_netlink(socket, to, to_size)) {
    return UROCE_HIDDEN(sendto)(socket, bytes, size, flags, to, to_size);
  }
  Replies(socket, uroce::load<nlmsghdr>(bytes)).send_all();
  return static_cast<ssize_t>(size);
}
