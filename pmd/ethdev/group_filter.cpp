#include "pmd/ethdev/group_filter.h"

#include <array>

#include "roce/base/error.h"

namespace uroce::pmd {

void GroupFilter::add(const MacAddress& group) {
  if (++groups_[group] > 1 || passing_all_) return;
  const int result = frozen_ ? -EPERM : apply();
  if (result == 0) return;
  remove(group);
  plan_.require(result, text("take more than ", groups_.size(),
                             " multicast groups, or to pass them all (an SR-IOV function must be "
                             "trusted for that)"));
}

void GroupFilter::remove(const MacAddress& group) {
  const auto found = groups_.find(group);
  if (found == groups_.end() || --found->second > 0) return;
  groups_.erase(found);
  // A failure is harmless: the port goes on receiving the removed group.
  if (!frozen_) apply();
}

void GroupFilter::freeze() {
  if (plan_.interface_index == 0 || plan_.driver.unfiltered) return;
  pass_all_ = frozen_ = true;
  // If the port refuses, add() refuses each later group.
  apply();
}

void GroupFilter::resume() {
  live_ = true;
  passing_all_ = false;
  plan_.require(apply(), "set its multicast filter");
}

int GroupFilter::apply() {
  if (!live_ || plan_.driver.unfiltered) return 0;
  const auto set_list = [this] {
    if (groups_.size() > plan_.driver.most_groups) return -ENOSPC;
    std::array<rte_ether_addr, DriverTraits().most_groups> list{};
    uint32_t count = 0;
    for (const auto& item : groups_) list[count++] = to_dpdk(item.first);
    return rte_eth_dev_set_mc_addr_list(plan_.port_id, count == 0 ? nullptr : list.data(), count);
  };
  const int listed = set_list();
  if (listed == 0 && !pass_all_) {
    if (passing_all_ && rte_eth_allmulticast_disable(plan_.port_id) == 0) passing_all_ = false;
    return 0;
  }
  const int opened = rte_eth_allmulticast_enable(plan_.port_id);
  // A driver that has neither call has no filter.
  passing_all_ = opened == 0 || (opened == -ENOTSUP && listed == -ENOTSUP);
  return passing_all_ ? 0 : opened;
}

}  // namespace uroce::pmd
