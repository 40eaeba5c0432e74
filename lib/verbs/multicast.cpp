// Which QPs get a copy of each group's datagrams.
#include <uroce/verbs.h>

#include "lib/verbs/qp.h"

namespace uroce::lib {
namespace {

using Groups = decltype(roce::Resources::multicast_groups);

void attach(Qp& qp, const IpAddress& address) {
  if (qp.type != IBV_QPT_UD) refuse(EINVAL, "only a UD QP can join a multicast group");
  if (!address.is_multicast()) refuse(EINVAL, "gid ", address, " is not a multicast address");
  Device& device = qp.device;
  Groups& groups = device.resources().multicast_groups;
  if (const auto group = groups.find(address); group != groups.end()) {
    std::vector<roce::Qp*>& members = group->second;
    if (std::ranges::find(members, &qp) != members.end()) return;
    if (members.size() == device.limits().mcast_qp_attach) {
      refuse(ENOMEM, "the group is at the device's max_mcast_qp_attach of ", members.size());
    }
    members.push_back(&qp);
  } else {
    Groups fresh{{address, {&qp}}};
    device.quota().take(&uroce_limits::mcast_grp);
    try {
      device.port().network().join(address, device.now());
    } catch (...) {
      device.quota().give_back(&uroce_limits::mcast_grp);
      throw;
    }
    groups.merge(fresh);
  }
  ++qp.groups;
}

/// False if the QP was no member.
bool detach(Qp& qp, Groups::iterator group) noexcept {
  if (std::erase(group->second, &qp) == 0) return false;
  --qp.groups;
  if (group->second.empty()) {
    Device& device = qp.device;
    errno_of([&] { device.port().network().leave(group->first, device.now()); });
    device.quota().give_back(&uroce_limits::mcast_grp);
    device.resources().multicast_groups.erase(group);
  }
  return true;
}

}  // namespace

void leave_groups(Qp& qp) noexcept {
  auto group = qp.device.resources().multicast_groups.begin();
  while (qp.groups != 0) detach(qp, group++);
}

}  // namespace uroce::lib

using namespace uroce::lib;

int uroce_attach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t /*lid*/) {
  return control(qp->context,
                 [&](Device&) { attach(Qp::of(qp), uroce::load<uroce::IpAddress>(gid->raw)); });
}

int uroce_detach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t /*lid*/) {
  return control(qp->context, [&](Device& device) {
    const auto address = uroce::load<uroce::IpAddress>(gid->raw);
    Groups& groups = device.resources().multicast_groups;
    const auto group = groups.find(address);
    if (group == groups.end() || !detach(Qp::of(qp), group)) {
      uroce::refuse(EINVAL, "the QP is not attached to ", address);
    }
  });
}
