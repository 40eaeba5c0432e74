// The tables in which an engine looks up what packets name.
#pragma once

#include <map>
#include <vector>

#include "roce/resource/work_queue.h"

namespace uroce::roce {

struct Qp;

struct Resources {
  static constexpr size_t kPkeyCount = 16;
  /// Lower numbers are left to management, and to uroce_create_qp_numbered().
  static constexpr uint32_t kFirstQpNumber = 16;

  explicit Resources(IdPolicy policy)
      : keys(policy),
        qps({policy.seed + 1, policy.predictable}, kFirstQpNumber),
        xrc_srqs({policy.seed + 2, policy.predictable}, 1) {}

  Serial next_serial() { return Serial{++serials_}; }

  KeyTable keys;
  IdTable<Qp> qps;
  IdTable<SharedReceiveQueue> xrc_srqs;
  std::map<IpAddress, std::vector<Qp*>> multicast_groups;
  std::array<uint16_t, kPkeyCount> pkeys{wire::kDefaultPkey};

 private:
  uint64_t serials_ = 0;
};

}  // namespace uroce::roce
