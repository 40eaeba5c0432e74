// Which process a frame for one of the device's addresses belongs to.
#pragma once

#include <list>
#include <map>

#include "pmd/shared/protocol.h"
#include "roce/cm/registry.h"
#include "roce/resource/id_table.h"
#include "roce/wire/packet.h"

namespace uroce::shared {

std::optional<Slot> listening_process(const rings::Registry& registry, const cm::Service& service);

/// What nobody owns belongs to the process that asks: its engine counts it, or sends the reject.
class Steering {
 public:
  explicit Steering(const rings::Registry& registry) : registry_(registry) {}

  /// Owners are remembered until forget(), so only a block's first frame costs a system call.
  Slot owner(QpNumber qp) {
    const uint32_t block = value_of(qp) / roce::IdPool::kBlockSize;
    const uint16_t known = owners_[block];
    return known != 0 ? static_cast<Slot>(known - 1) : find_owner(block);
  }

  /// For a frame to QP1.
  Slot addressee(Bytes frame) noexcept;

  /// For a frame to a group.
  std::span<const Slot> members(Bytes frame) noexcept;
  [[nodiscard]] std::span<const Slot> last_members() const { return members_; }

  /// A group's members, and that a block has no owner, are remembered for one burst.
  void end_burst() {
    unowned_ = kNoBlock;
    group_.reset();
  }

  /// The process has gone.
  void forget(Slot slot) noexcept;

 private:
  static constexpr uint32_t kNoBlock = roce::IdPool::kBlockCount;

  Slot find_owner(uint32_t block) noexcept;
  std::optional<Slot> addressee(const cm::Message& message, const IpAddress& sender);
  std::optional<Slot> admitter(const cm::PeerName& request, const cm::Service& service);
  const rings::Registry& registry_;
  /// For each block its owner's slot plus one, or 0.
  std::vector<uint16_t> owners_ = std::vector<uint16_t>(roce::IdPool::kBlockCount);
  uint32_t unowned_ = kNoBlock;

  std::optional<IpAddress> group_;
  std::vector<Slot> members_;

  /// Where the latest requests went. Their repeats must follow, though the listener may have gone,
  /// and they all pass here: through the daemon, or from the process that makes them.
  std::map<cm::PeerName, Slot> requests_;
  std::list<cm::PeerName> requests_by_age_;
};

}  // namespace uroce::shared
