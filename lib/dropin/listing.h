// The one device that a program is shown, and how to tell its objects from a real device's.
//
// Real ones exist only in direct mode, where DPDK's own drivers may use libibverbs.
#pragma once

#include <infiniband/verbs.h>

#include <array>

namespace uroce::dropin {

struct Listing {
  ibv_device verbs;
  /// libmlx5 and libefa look here for their own provider's data.
  std::array<void*, 8> no_provider;
};

inline constinit Listing listing{.verbs = {.node_type = IBV_NODE_CA,
                                           .transport_type = IBV_TRANSPORT_IB,
                                           .name = "uroce0",
                                           .dev_name = "uverbs0",
                                           .dev_path = "/sys/class/infiniband_verbs/uverbs0",
                                           .ibdev_path = "/sys/class/infiniband/uroce0"}};

inline bool is_ours(const ibv_device* device) { return device == &listing.verbs; }
inline bool is_ours(const ibv_context* context) { return is_ours(context->device); }

template <class Object>
bool is_ours(const Object* object) {
  return is_ours(object->context);
}

}  // namespace uroce::dropin
