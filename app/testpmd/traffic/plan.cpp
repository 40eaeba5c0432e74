#include "app/testpmd/traffic/plan.h"

#include <algorithm>
#include <bit>

#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

constexpr uint64_t kCacheLine = 64;
constexpr uint64_t kBytesInFlight = 1 << 20;
/// Spare entries in the queues of a run with replies, whose ACKs and credits may come late.
constexpr uint32_t kReplyQueueSlack = 64;

uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

/// How many messages make up the bytes that keep a link busy.
uint64_t messages_in_flight(const Plan& plan) {
  return kBytesInFlight / std::max<uint64_t>(uint64_t{plan.size} * plan.qps, 1);
}

/// Under a rate limit, a batch is at most 10 us of traffic.
uint32_t default_batch(const Plan& plan) {
  const double most = plan.rate.per_second == 0 ? 32 : plan.messages_per_second() * 10e-6;
  auto batch = static_cast<uint32_t>(std::clamp(std::min(plan.depth / 4.0, most), 1.0, 32.0));
  while (plan.depth % batch != 0) --batch;
  return batch;
}

void validate_ranges(const Plan& plan) {
  const auto probable = [](double chance) { return chance >= 0 && chance <= 1; };
  const Faults& faults = plan.faults;
  const bool sound =
      static_cast<size_t>(plan.operation) < kOperations.size() && plan.size <= kLargestMessage &&
      (plan.family() != Family::kAtomic || plan.size == sizeof(uint64_t)) && plan.depth >= 1 &&
      plan.batch >= 1 && plan.qps >= 1 && plan.qps <= kMostQps && plan.idle_qps <= kMostIdleQps &&
      plan.transport >= IBV_QPT_RC && plan.transport <= IBV_QPT_UD && plan.rate.per_second >= 0 &&
      plan.region <= kLargestRegion && probable(faults.loss) && probable(faults.duplication) &&
      probable(faults.reordering) && probable(faults.corruption);
  if (!sound) refuse(EINVAL, "the run has a setting that is out of range");
}

void validate_replies(const Plan& plan) {
  const std::string option = text("--", plan.name());
  if (plan.operation != Operation::kSend) {
    refuse(EINVAL, option, " uses SEND: leave out --op ", plan.info().name);
  }
  if (!plan.reliable()) refuse(EINVAL, option, " would stall on a lost message: use RC");
  if (plan.bidirectional || plan.rate.per_second != 0 || (plan.ping_pong && plan.request_reply)) {
    refuse(EINVAL, "give only one of --ping-pong, --request-reply, and --bidirectional or --rate");
  }
}

void validate_unreliable(const Plan& plan) {
  const bool ud = plan.transport == IBV_QPT_UD;
  const char* name = ud ? "UD" : "UC";
  if (ud ? plan.family() != Family::kSend : !plan.pushes()) {
    refuse(EINVAL, name, " has no ", plan.name(), ": use RC, or --op send-imm",
           ud ? "" : " or write-imm");
  }
  if (plan.check && !plan.info().immediate) {
    refuse(EINVAL, name, " may lose messages, so only those numbered by an immediate can be ",
           "checked: use --op ", plan.name(), "-imm, or --no-check");
  }
  if (ud && plan.path_mtu != 0 && plan.size > plan.path_mtu) {
    refuse(EMSGSIZE, "a UD message is one packet: give a --size of at most ", plan.path_mtu);
  }
}

void validate_region(const Plan& plan) {
  if (plan.check || (plan.family() != Family::kWrite && plan.family() != Family::kRead)) {
    refuse(EINVAL, "--region needs --no-check, and --op write, write-imm or read");
  }
  if (plan.region < plan.size) {
    refuse(EINVAL, "--region ", plan.region, " cannot hold a message of --size ", plan.size);
  }
}

uint32_t checked_slots(const Plan& plan, Role role) {
  // Two thirds are for the receives, and the last third for sending.
  if (plan.replies()) return 3 * plan.depth;
  if (role == Role::kInitiator) return plan.depth;
  switch (plan.family()) {
    case Family::kSend:
      return receive_depth(plan, role);
    case Family::kWrite:
      // The target posts a receive again only after checking what it announced. Until then the
      // initiator can complete what the other receives cover, and start `depth` messages more.
      return receive_depth(plan, role) * (plan.marks_batches() ? plan.batch : 1) + plan.depth;
    case Family::kRead:
      // One more than the initiator has, so that each READ differs from what it overwrites.
      return plan.depth + 1;
    case Family::kAtomic:
      break;
  }
  return 1;
}

}  // namespace

Plan with_defaults(Plan plan) {
  if (plan.family() == Family::kAtomic) plan.size = sizeof(uint64_t);
  if (plan.replies()) plan.batch = 1;
  if (plan.ping_pong || (plan.request_reply && plan.depth == 0)) plan.depth = 1;
  if (plan.depth == 0) {
    const uint64_t depth = std::bit_floor(std::clamp<uint64_t>(messages_in_flight(plan), 2, 128));
    plan.depth = round_up(depth, std::max(plan.batch, 1U));
  }
  if (plan.batch == 0) plan.batch = default_batch(plan);
  return plan;
}

void validate(const Plan& plan) {
  validate_ranges(plan);
  if (plan.depth > kLargestDepth) refuse(EINVAL, "--depth may be at most ", kLargestDepth);
  if (plan.depth % plan.batch != 0) {
    refuse(EINVAL, "--depth ", plan.depth, " is not a multiple of --batch ", plan.batch);
  }
  if (plan.rate.counts_bits && plan.size == 0) {
    refuse(
        EINVAL,
        "a rate in bits cannot pace empty messages: give the --rate in messages, such as 1000/s");
  }
  if (plan.replies()) validate_replies(plan);
  if (!plan.reliable()) validate_unreliable(plan);
  if (plan.region != 0) validate_region(plan);
}

uint32_t send_depth(const Plan& plan, Role role) {
  if (plan.replies()) return plan.depth + kReplyQueueSlack;
  if (!plan.sends(role)) return 0;
  return plan.depth + (plan.marks_batches() ? plan.depth / plan.batch : 0);
}

uint32_t receive_depth(const Plan& plan, Role role) {
  if (plan.replies() && !plan.uses_srq(role)) return round_up(kReplyQueueSlack, 2ULL * plan.depth);
  if (!plan.receives(role) || !plan.notifies()) return 0;
  // Twice what is in flight, so that an acknowledgement has credit to give before any are reposted.
  const uint32_t depth = 2 * plan.depth / (plan.marks_batches() ? plan.batch : 1);
  if (plan.reliable()) return depth;
  // Nothing holds a UC or UD sender back, so there must be enough for whole bursts.
  return std::max<uint32_t>(depth, std::min<uint64_t>(messages_in_flight(plan), 256));
}

Layout layout_of(const Plan& plan, Role role) {
  Layout layout{.slot_stride = round_up(std::max(plan.size + plan.grh_size(), 1U), kCacheLine)};
  if (role == Role::kTarget) layout.start = round_up(plan.grh_size(), kCacheLine);
  if (role == Role::kInitiator && plan.bidirectional)
    layout.start = layout_of(plan, Role::kTarget).end;
  if (plan.check) {
    layout.slots = checked_slots(plan, role);
    layout.qp_stride = layout.slots * layout.slot_stride;
  } else if (plan.replies()) {
    layout.slots = 2;
  } else if (role == Role::kTarget) {
    layout.slots = std::max<uint64_t>(plan.region / layout.slot_stride, 1);
  }
  layout.end = layout.offset(plan.qps - 1, layout.slots - 1) + layout.slot_stride;
  return layout;
}

}  // namespace uroce::testpmd
