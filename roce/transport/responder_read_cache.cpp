#include "roce/transport/responder_read_cache.h"

namespace uroce::roce {
namespace {

bool returns_bytes(const Response& response) {
  return response.operation == wire::Operation::read && response.range.size != 0;
}

struct NumberRange {
  uint32_t first;
  uint32_t end;
};

// The latest READ of one packet before `read` needs a copy. So do the READs before that one, since
// it must not be older than they are. The range takes in as many of them as fit.
NumberRange resources_to_copy(const ResponderState& state, const ReadCache::Request& read) {
  NumberRange range{read.number, read.number};
  size_t bytes = 0;
  for (int32_t distance = 0; range.first != state.end_response - state.response_slots;) {
    const Response& earlier = state.response(range.first - 1);
    // A resource from an earlier round of the PSNs has long been completed.
    const int32_t last_distance = std::exchange(distance, read.psns.first - earlier.first_psn);
    if (earlier.packets == 0 || distance <= last_distance) break;
    if (returns_bytes(earlier) && (bytes != 0 || earlier.packets == 1)) bytes += earlier.range.size;
    if (bytes > ReadCache::kMostCopiedBytes) break;
    --range.first;
    if (bytes == 0) range.end = range.first;
  }
  return range;
}

}  // namespace

[[gnu::noinline]] void copy_earlier_reads(Context& context, Qp& qp, Psn psn) {
  ReadCache& cache = qp.rare->read_cache;
  const std::optional<ReadCache::Request> read = cache.restart(psn);
  if (!read) return;
  const NumberRange range = resources_to_copy(qp.responder, *read);
  cache.drop_copies_before(range.first);
  for (uint32_t number = range.first; number != range.end; ++number) {
    const Response& earlier = qp.responder.response(number);
    if (!returns_bytes(earlier)) continue;
    const auto held = context.keys().hold(earlier.range.key);
    const AccessResult access =
        context.keys().check_remote(earlier.range, earlier.pd, qp.serial, IBV_ACCESS_REMOTE_READ);
    if (access.denial != Cause::none) continue;
    const Bytes memory(access.entry->at(earlier.range.address), earlier.range.size);
    cache.make_copy({number, {earlier.first_psn, earlier.packets}, memory, read->mtu});
  }
}

}  // namespace uroce::roce
