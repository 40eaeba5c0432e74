// Which process a frame for one of the device's addresses belongs to.
#pragma once

#include <algorithm>
#include <list>
#include <map>

#include "pmd/shared/claims.h"
#include "pmd/shared/protocol.h"
#include "roce/cm/registry.h"
#include "roce/resource/number_pool.h"
#include "roce/wire/packet.h"

namespace uroce::shared {

std::optional<Slot> listening_process(const rings::Registry& registry, const cm::Service& service);

/// Which process owns each block of one table of Claims. Only a block's first lookup makes a system
/// call.
class BlockOwners {
 public:
  BlockOwners(const Claims& claims, Claims::Numbers numbers, int bits)
      : claims_(claims), numbers_(numbers), block_size_(roce::NumberPool::block_size(bits)) {}

  std::optional<Slot> owner_of(uint32_t number) noexcept;

  void end_burst() { unowned_.reset(); }
  void forget(Slot slot) noexcept { std::ranges::replace(owners_, slot, kUnknown); }
  void forget_all() noexcept { std::ranges::fill(owners_, kUnknown); }

 private:
  static constexpr Slot kUnknown{UINT16_MAX};

  const Claims& claims_;
  Claims::Numbers numbers_;
  uint32_t block_size_;
  std::vector<Slot> owners_ = std::vector<Slot>(roce::BlockLedger::kBlocks, kUnknown);
  /// The last block that was found to have no owner in this burst.
  std::optional<uint32_t> unowned_;
};

/// A frame that has no owner goes to the process that asks, whose engine counts it or rejects it.
class Steering {
 public:
  Steering(const rings::Registry& registry, const Claims& claims);

  Slot owner(QpNumber qp) {
    const RecentQp& recent = recent_qps_[value_of(qp) % recent_qps_.size()];
    return recent.number == qp ? recent.owner : find_owner(qp);
  }
  std::optional<Slot> owner(cm::CommId id) noexcept {
    return comm_id_owners_.owner_of(static_cast<uint32_t>(id));
  }

  /// Call it before steering a burst. A block can change owners once it has rested, so the owners
  /// are remembered only for a shorter time than that.
  void expire(Time now) {
    if (now >= expiry_) forget_owners(now);
  }

  /// For a frame to QP1.
  Slot addressee(Bytes frame) noexcept;

  /// For a frame to a group.
  std::span<const Slot> members(Bytes frame) noexcept;
  [[nodiscard]] std::span<const Slot> last_members() const { return members_; }

  /// A group's members, and that a block has no owner, are remembered for one burst.
  void end_burst() {
    qp_owners_.end_burst();
    comm_id_owners_.end_burst();
    group_.reset();
  }

  /// The process has gone.
  void forget(Slot slot) noexcept;

 private:
  struct RecentQp {
    QpNumber number{UINT32_MAX};
    Slot owner{};
  };

  /// The address and the communication id of a request's sender.
  using Requester = std::pair<IpAddress, cm::CommId>;
  struct OpenRequest {
    Slot listener;
    std::list<Requester>::iterator age;
  };

  Slot find_owner(QpNumber qp) noexcept;
  void forget_owners(Time now) noexcept;
  std::optional<Slot> addressee(const cm::Message& message, const IpAddress& sender);
  std::optional<Slot> steer_request(const Requester& requester, const cm::Service& service);
  /// Returns where the request had gone.
  std::optional<Slot> close_request(Requester requester) noexcept;

  const rings::Registry& registry_;
  BlockOwners qp_owners_;
  BlockOwners comm_id_owners_;
  /// Saves working out the block of each packet's QP.
  std::array<RecentQp, 4096> recent_qps_;
  Time expiry_{};

  std::optional<IpAddress> group_;
  std::vector<Slot> members_;

  /// Where the latest unfinished requests went. A repeated request must go to the same process,
  /// even if its listener has gone. Every repeat passes through the same Steering: the daemon's, or
  /// the requester's own.
  std::map<Requester, OpenRequest> requests_;
  std::list<Requester> requests_by_age_;
};

}  // namespace uroce::shared
