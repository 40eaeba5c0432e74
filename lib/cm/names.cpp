// Events and their statuses in words.
#include <uroce/cm.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>

namespace {

struct Meaning {
  int status;
  const char* words;
};

constexpr auto kErrors = std::to_array<Meaning>({
    {0, "success"},
    {-ENETUNREACH, "there is no route to the address: check the prefix length and the gateway"},
    {-EHOSTUNREACH, "the host does not answer ARP or neighbour discovery: check address and VLAN"},
    {-ENETDOWN, "the link is down"},
    {-ETIMEDOUT, "the peer did not answer in time: check that it runs RoCEv2 and is being polled"},
    {-ECONNRESET, "the peer gave up before the handshake was complete"},
    {-EMSGSIZE, "the link's MTU is too small for RoCE: it needs at least 352"},
});

constexpr auto kRejectReasons = std::to_array<Meaning>({
    {1, "the peer has no QP to spare"},
    {3, "the peer is out of resources"},
    {4, "the peer gave up waiting"},
    {5, "the peer does not support the request"},
    {6, "the peer no longer knows of the connection"},
    {8, "nothing listens on that port"},
    {9, "the peer does not offer that QP type on that port"},
    {10, "the QP number belongs to an earlier connection: try again, or with a new QP"},
    {12, "the peer cannot use the path's addresses or P_Key"},
    {26, "the path MTU is too large for the peer: give both links the same MTU"},
    {27, "the peer has too few responder resources"},
    {28, "the peer's program refused, or listens on another address"},
    {31, "the peer speaks another version of the protocol"},
    {35, "the peer does not support a vendor option"},
});

constexpr auto kLookupStatuses = std::to_array<Meaning>({
    {1, "nothing listens on that port"},
    {2, "the peer's program refused, or listens on another address"},
    {3, "the peer has no QP to spare"},
    {4, "the peer redirects the request"},
    {5, "the peer speaks another version of the protocol"},
});

const char* find(std::span<const Meaning> meanings, int status, const char* otherwise) {
  const auto found = std::ranges::find(meanings, status, &Meaning::status);
  return found == meanings.end() ? otherwise : found->words;
}

}  // namespace

const char* uroce_cm_event_str(rdma_cm_event_type event) {
  static constexpr std::array kNames = {
      "RDMA_CM_EVENT_ADDR_RESOLVED",   "RDMA_CM_EVENT_ADDR_ERROR",
      "RDMA_CM_EVENT_ROUTE_RESOLVED",  "RDMA_CM_EVENT_ROUTE_ERROR",
      "RDMA_CM_EVENT_CONNECT_REQUEST", "RDMA_CM_EVENT_CONNECT_RESPONSE",
      "RDMA_CM_EVENT_CONNECT_ERROR",   "RDMA_CM_EVENT_UNREACHABLE",
      "RDMA_CM_EVENT_REJECTED",        "RDMA_CM_EVENT_ESTABLISHED",
      "RDMA_CM_EVENT_DISCONNECTED",    "RDMA_CM_EVENT_DEVICE_REMOVAL",
      "RDMA_CM_EVENT_MULTICAST_JOIN",  "RDMA_CM_EVENT_MULTICAST_ERROR",
      "RDMA_CM_EVENT_ADDR_CHANGE",     "RDMA_CM_EVENT_TIMEWAIT_EXIT",
  };
  const auto index = static_cast<size_t>(event);
  return index < kNames.size() ? kNames[index] : "UNKNOWN EVENT";
}

const char* uroce_cm_status_str(const rdma_cm_event* event) {
  if (event == nullptr) return "the event is NULL";
  if (event->status <= 0) {
    return find(kErrors, event->status, "the id's QP refused a change: see uroce_last_error()");
  }
  const bool rejected = event->event == RDMA_CM_EVENT_REJECTED;
  return find(rejected ? std::span<const Meaning>(kRejectReasons) : kLookupStatuses, event->status,
              "the peer refused for a reason of its own");
}
