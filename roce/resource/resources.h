// The tables in which an engine looks up what packets name.
#pragma once

#include <map>
#include <vector>

#include "roce/recovery/fair_share.h"
#include "roce/resource/qp_table.h"
#include "roce/resource/work_queue.h"

namespace uroce::roce {

struct Resources {
  static constexpr size_t kPkeyCount = 16;

  Resources(const IdPolicy& policy, std::function<Time()> clock)
      : keys(policy),
        qps(policy, std::move(clock)),
        xrc_srqs(policy, 1),
        seed(policy.new_secret()) {}

  Serial next_serial() { return Serial{++serials_}; }

  KeyTable keys;
  QpTable qps;
  IdTable<SharedReceiveQueue> xrc_srqs;
  /// For the random numbers that are not ids.
  uint64_t seed;
  std::map<IpAddress, std::vector<Qp*>> multicast_groups;
  std::array<uint16_t, kPkeyCount> pkeys{wire::kDefaultPkey};
  recovery::FairShare fair_share;

 private:
  uint64_t serials_ = 0;
};

}  // namespace uroce::roce
