// One run of traffic: all that both ends must agree on, and what follows from it.
#pragma once

#include <infiniband/verbs.h>

#include <array>

#include "app/common/parse.h"

namespace uroce::testpmd {

enum class Role : uint8_t { kInitiator, kTarget };

enum class Operation : uint8_t {
  kSend,
  kSendImm,
  kWrite,
  kWriteImm,
  kRead,
  kFetchAdd,
  kCompareSwap
};

enum class Family : uint8_t { kSend, kWrite, kRead, kAtomic };

struct OperationInfo {
  std::string_view name;
  ibv_wr_opcode opcode;
  Family family;
  bool immediate;
};

/// In the order of Operation.
inline constexpr std::array<OperationInfo, 7> kOperations{{
    {"send", IBV_WR_SEND, Family::kSend, false},
    {"send-imm", IBV_WR_SEND_WITH_IMM, Family::kSend, true},
    {"write", IBV_WR_RDMA_WRITE, Family::kWrite, false},
    {"write-imm", IBV_WR_RDMA_WRITE_WITH_IMM, Family::kWrite, true},
    {"read", IBV_WR_RDMA_READ, Family::kRead, false},
    {"fetch-add", IBV_WR_ATOMIC_FETCH_AND_ADD, Family::kAtomic, false},
    {"compare-swap", IBV_WR_ATOMIC_CMP_AND_SWP, Family::kAtomic, false},
}};

inline constexpr uint32_t kLargestMessage = 1U << 31;
inline constexpr uint64_t kLargestRegion = uint64_t{128} << 30;
inline constexpr uint32_t kLargestDepth = 16384;
inline constexpr uint32_t kMostQps = 16384;
inline constexpr uint32_t kMostIdleQps = 131072;

/// Probabilities, for the frames that each end sends.
struct Faults {
  double loss = 0;
  double duplication = 0;
  double reordering = 0;
  double corruption = 0;

  bool operator==(const Faults&) const = default;
};

struct Plan {
  Operation operation = Operation::kSend;
  /// An ibv_qp_type: RC, UC or UD.
  uint8_t transport = IBV_QPT_RC;
  /// The target answers each SEND. Ping-pong has one in flight in all, and request-reply `depth` on
  /// each QP, which the target takes from one SRQ.
  bool ping_pong = false;
  bool request_reply = false;
  /// The target sends the same traffic back, on the same QPs.
  bool bidirectional = false;
  bool check = true;
  uint32_t size = 0;
  /// Messages in flight on each QP.
  uint32_t depth = 0;
  /// Messages posted at once, of which the last is signalled. It divides the depth.
  uint32_t batch = 0;
  uint32_t qps = 1;
  /// Each end keeps this many more, ready to send, which carry nothing.
  uint32_t idle_qps = 0;
  /// Bytes of the target's memory that unchecked WRITEs and READs sweep, or 0 for one message's.
  uint64_t region = 0;
  uint32_t inline_limit = 128;
  uint32_t path_mtu = 0;
  uint8_t qp_timeout = 14;
  uint8_t retry = 7;
  uint8_t traffic_class = 0;
  uint8_t priority = 0;
  /// Messages over all QPs in each direction, or 0 to go on until told to stop.
  uint64_t count = 0;
  /// Over all QPs in each direction. It is 0 for no limit.
  app::RateLimit rate;
  uint64_t seed = 1;
  Faults faults;

  [[nodiscard]] const OperationInfo& info() const {
    return kOperations[static_cast<size_t>(operation)];
  }
  [[nodiscard]] Family family() const { return info().family; }
  [[nodiscard]] std::string_view name() const {
    if (!replies()) return info().name;
    return ping_pong ? "ping-pong" : "request-reply";
  }
  [[nodiscard]] bool reliable() const { return transport == IBV_QPT_RC; }
  [[nodiscard]] bool replies() const { return ping_pong || request_reply; }
  [[nodiscard]] bool sends(Role role) const { return bidirectional || role == Role::kInitiator; }
  [[nodiscard]] bool receives(Role role) const { return bidirectional || role == Role::kTarget; }
  [[nodiscard]] bool uses_srq(Role role) const { return request_reply && role == Role::kTarget; }
  /// The bytes that the GRH takes at the start of each receive.
  [[nodiscard]] uint32_t grh_size() const { return transport == IBV_QPT_UD ? sizeof(ibv_grh) : 0; }
  [[nodiscard]] double messages_per_second() const {
    return rate.per_second / (rate.counts_bits ? 8.0 * size : 1);
  }

  /// Whether a message carries data from the end that posts it.
  [[nodiscard]] bool pushes() const {
    return family() == Family::kSend || family() == Family::kWrite;
  }
  [[nodiscard]] bool inlined() const { return pushes() && size <= inline_limit; }

  /// A plain WRITE tells its target nothing. So that it can be checked, an empty WRITE with
  /// immediate follows each batch and says how many messages the QP has carried.
  [[nodiscard]] bool marks_batches() const { return check && operation == Operation::kWrite; }

  /// Whether the target gets completions.
  [[nodiscard]] bool notifies() const {
    return family() == Family::kSend || info().immediate || marks_batches();
  }
};

/// Fills in the depth and batch where they are 0, and the size of an atomic.
Plan with_defaults(Plan plan);

/// Refuses a plan that cannot run, whether it came from the user or from the peer.
void validate(const Plan& plan);

/// The sizes of one QP's queues.
uint32_t send_depth(const Plan& plan, Role role);
uint32_t receive_depth(const Plan& plan, Role role);

/// Where the messages lie in one end's memory. Unchecked and with no region, they all share one
/// slot, which stays in the cache.
struct Layout {
  uint64_t start = 0;
  uint32_t slots = 1;
  uint64_t slot_stride = 0;
  uint64_t qp_stride = 0;
  uint64_t end = 0;

  [[nodiscard]] uint64_t offset(uint32_t qp_index, uint64_t number) const {
    return start + qp_index * qp_stride + number % slots * slot_stride;
  }
};

/// In a bidirectional run each end has both layouts, and the initiator's follows the target's.
Layout layout_of(const Plan& plan, Role role);

}  // namespace uroce::testpmd
