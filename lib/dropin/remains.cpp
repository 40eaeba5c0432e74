#include "lib/dropin/remains.h"

#include <uroce/device.h>

#include "lib/device/context.h"
#include "lib/dropin/listing.h"

namespace uroce::dropin {
namespace {

/// Returns whether there were any.
bool destroy_objects_in_place(const lib::Context& context) {
  const NoCancel no_cancel;
  const auto owner = context.device().lock();
  context.send_pending_packets();
  bool were_any = false;
  for (size_t kind = 0; kind < static_cast<size_t>(lib::Kind::count); ++kind) {
    const lib::Context::Objects& objects = context.objects(static_cast<lib::Kind>(kind));
    were_any |= !objects.empty();
    while (!objects.empty()) std::destroy_at(&objects.front());
  }
  return were_any;
}

/// Its only operations are the destroy verbs that are inline in <infiniband/verbs.h>.
void make_closed_context(verbs_context* place) {
  constexpr auto kGoneAlready = [](auto* /*object*/) { return 0; };
  verbs_context& closed = *std::construct_at(place);
  closed.sz = sizeof closed;
  closed.context.abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(*-no-int-to-ptr)
  closed.context.device = &listing.verbs;
  closed.context.cmd_fd = closed.context.async_fd = -1;
  closed.context.ops.dealloc_mw = kGoneAlready;
  closed.close_xrcd = kGoneAlready;
  closed.dealloc_td = kGoneAlready;
  closed.free_dm = kGoneAlready;
}

}  // namespace

void close_leaving_remains(ibv_context* context) noexcept {
  lib::Context& owner = lib::Context::of(context);
  if (!destroy_objects_in_place(owner)) return void(uroce_close_device(context));
  verbs_context* face = &owner.verbs;
  std::destroy_at(&owner);
  make_closed_context(face);
}

}  // namespace uroce::dropin
