// Hands out QP numbers, and finds the QP behind one.
#pragma once

#include "roce/resource/id_table.h"
#include "roce/resource/number_pool.h"

namespace uroce::roce {

struct Qp;

class QpTable {
 public:
  static constexpr int kBits = 24;
  /// Lower numbers are left to management, and to uroce_create_qp_numbered().
  static constexpr uint32_t kFirstNumber = 16;
  /// How long a number stays unused if its QP never reached RTR. With the CM's default ACK timeout,
  /// a peer that was told the number has given up by then.
  static constexpr Duration kUnconnectedRest = std::chrono::seconds(5);

  QpTable(const IdPolicy& policy, std::function<Time()> clock);

  /// From now on the numbers come from `ledger`, which other processes use too. The numbers in use
  /// so far belong to the parent of a fork, and are not given back.
  void share(std::unique_ptr<BlockLedger> ledger) noexcept;

  uint32_t add(Qp& qp);
  /// False if the number is taken.
  bool add_as(uint32_t number, Qp& qp);
  /// The QP has a peer, which may send to it for `retry_time` after it is gone.
  void note_connected(uint32_t number, Duration retry_time);
  void remove(uint32_t number) noexcept;

  [[nodiscard]] Qp* find(uint32_t number) const { return static_cast<Qp*>(map_.find(number)); }

  template <class Visit>
  void for_each(Visit visit) {
    for (const IdMap::Entry& entry : map_.entries()) {
      if (entry.object != nullptr) visit(*static_cast<Qp*>(entry.object));
    }
  }

  /// Whether there are too many QPs to stay in the first-level cache, so that prefetching pays.
  [[nodiscard]] bool outgrows_cache() const { return map_.size() > 32; }

 private:
  /// An entry's note is how many seconds its number must rest, or 0 if it is not from `pool_`.
  IdMap map_;
  NumberPool pool_;
  /// Chooses the numbers if they are to be predictable.
  std::optional<IdCycle> small_numbers_;
};

}  // namespace uroce::roce
