#include "test/sim/inbox.h"

#include "test/support/post.h"

namespace uroce::sim {

void Inbox::request_all(uint32_t size) { requested_.resize(queue_.depth - posted(), size); }

bool Inbox::post_requested() {
  const auto can_post = [this] { return !requested_.empty() && posted() < queue_.depth; };
  if (!can_post()) return false;
  while (can_post() && (!run_.scenario.late_receives || run_.dice.one_in(3))) {
    const uint64_t id = kReceiveBit | ++run_.last_id;
    const Scatter& list = posted_[id] = memory_.scatter(requested_.front(), queue_.sges, false);
    requested_.pop_front();
    list.set_open(true);
    if (queue_.srq != nullptr) {
      test::post_receive(queue_.srq, id, list.sges());
    } else {
      test::post_receive(queue_.qp, id, list.sges());
    }
  }
  return true;
}

Scatter Inbox::take(uint64_t id) {
  require(queue_.srq != nullptr || id == posted_.begin()->first, "receive ", id & ~kReceiveBit,
          " completed out of order");
  return std::move(posted_.extract(id).mapped());
}

bool Inbox::revoke_one() {
  if (posted_.empty() || posted_.begin()->second.blocks.empty()) return false;
  const std::vector<BlockPtr>& blocks = posted_.begin()->second.blocks;
  blocks[run_.dice.index(blocks.size())]->revoke();
  return true;
}

}  // namespace uroce::sim
