#include "lib/verbs/address.h"

#include <uroce/verbs.h>

namespace uroce::lib {
namespace {

/// The way back to the sender of the datagram whose GRH slot is `slot`.
ibv_ah_attr reply_path(Device& device, const ibv_wc& wc, const uint8_t* slot) {
  roce::AddressVector vector{.hop_limit = 0xFF, .service_level = wc.sl};
  IpAddress local;
  if (slot[0] >> 4 == 6) {
    const auto ip = load<wire::Ipv6>(slot);
    vector.destination = ip.source;
    vector.flow_label = ip.version_class_flow & 0xFFFFF;
    vector.traffic_class = static_cast<uint8_t>(ip.version_class_flow >> 20);
    local = ip.destination;
  } else {
    const auto ip = load<wire::Ipv4>(slot + wire::kGrhSize - sizeof(wire::Ipv4));
    if (ip.version_and_length != wire::Ipv4::kNoOptions) refuse(EINVAL, "grh holds no IP header");
    vector.destination = IpAddress::from_v4(ip.source);
    vector.traffic_class = ip.traffic_class;
    local = IpAddress::from_v4(ip.destination);
  }
  // The ECN bits tell of the way here, and are not the sender's choice.
  vector.traffic_class &= 0xFC;
  if (local.is_multicast()) {
    local = device.port().network().source_for(vector.destination).value_or(local);
  }
  const std::optional<uint8_t> index = roce::index_of(device.engine().status(), local);
  if (!index) refuse(ENOENT, "the datagram went to ", local, ", which is not a GID of the port");
  vector.source_index = *index;
  return vector.to_verbs();
}

}  // namespace

Ah::Ah(Context& context, Pd& domain, const ibv_ah_attr& attr)
    : Object(context, Kind::ah),
      vector(roce::AddressVector::from_verbs(attr, device().engine().status())),
      pd(&domain) {
  verbs = {context.plain(), &domain.verbs};
}

}  // namespace uroce::lib

using namespace uroce::lib;

ibv_ah* uroce_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  return create<Ah>(pd->context, owner_of<Pd>(pd), *attr);
}

int uroce_init_ah_from_wc(ibv_context* context, uint8_t port_num, ibv_wc* wc, ibv_grh* grh,
                          ibv_ah_attr* attr) {
  const int error = control(context, [&](Device& device) {
    if (port_num != uroce::roce::kPortNumber) uroce::refuse(EINVAL, "port_num must be 1");
    if ((wc->wc_flags & IBV_WC_GRH) == 0 || grh == nullptr) {
      uroce::refuse(EINVAL, "the completion has no GRH, which RoCE needs for an address");
    }
    *attr = reply_path(device, *wc, reinterpret_cast<const uint8_t*>(grh));
  });
  return error == 0 ? 0 : -1;
}

ibv_ah* uroce_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, uint8_t port_num) {
  ibv_ah_attr attr{};
  if (uroce_init_ah_from_wc(pd->context, port_num, wc, grh, &attr) != 0) return nullptr;
  return uroce_create_ah(pd, &attr);
}

int uroce_destroy_ah(ibv_ah* ah) { return destroy(owner_of<Ah>(ah)); }
