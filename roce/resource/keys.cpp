#include "roce/resource/keys.h"

#include "roce/wire/error.h"

namespace uroce::roce {
namespace {

void unbind(Grant& window) {
  if (window.region != nullptr) --window.region->windows;
  window.region = nullptr;
}

Cause check_region(const Grant* region, const Binding& binding, Serial pd) {
  constexpr uint32_t kWriting = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  // LOCAL_WRITE means nothing for a window, but programs pass it and hardware lets them.
  uint32_t allowed = kWriting | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_LOCAL_WRITE;
  if (binding.kind == Grant::Kind::window_2) allowed |= IBV_ACCESS_ZERO_BASED;
  uint32_t needed = IBV_ACCESS_MW_BIND;
  if ((binding.access & kWriting) != 0) needed |= IBV_ACCESS_LOCAL_WRITE;

  if (region == nullptr || region->kind != Grant::Kind::region || region->pd != pd ||
      (region->access & IBV_ACCESS_ZERO_BASED) != 0) {
    return Cause::bind_region;
  }
  if ((region->access & needed) != needed || (binding.access & ~allowed) != 0) {
    return Cause::bind_rights;
  }
  return region->covers(binding.address, binding.length) ? Cause::none : Cause::bind_bounds;
}

}  // namespace

void KeyTable::add(Grant& grant, std::optional<MemoryKey> wanted) {
  if (wanted) {
    if (!grants_.add_as(index_of(*wanted), grant)) {
      refuse(EADDRINUSE, "another key has the same top 24 bits as key ", *wanted);
    }
    grant.key = *wanted;
    return;
  }
  const uint32_t index = grants_.add(grant);
  grant.key = MemoryKey{index << 8 | grants_.generation(index)};
}

void KeyTable::remove(Grant& grant) noexcept {
  unbind(grant);
  grants_.generation(index_of(grant.key)) = static_cast<uint8_t>(value_of(grant.key) + 1);
  grants_.remove(index_of(grant.key));
}

Cause KeyTable::bind(const Binding& binding, Serial pd, Serial qp) {
  const std::lock_guard held(window_latch);
  const bool type_2 = binding.kind == Grant::Kind::window_2;
  Grant* window = grants_.find(index_of(binding.window));
  if (window == nullptr || window->kind != binding.kind || window->pd != pd ||
      (type_2 && window->region != nullptr)) {
    return Cause::bind_window;
  }
  if (binding.length == 0) {
    if (type_2) return Cause::bind_bounds;
    unbind(*window);
    window->key = binding.window;
    return Cause::none;
  }
  Grant* region = find(binding.region);
  if (const Cause denial = check_region(region, binding, pd); denial != Cause::none) return denial;

  unbind(*window);
  ++region->windows;
  window->key = binding.window;
  window->access = binding.access;
  window->iova = (binding.access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : binding.address;
  window->length = binding.length;
  window->host = reinterpret_cast<uintptr_t>(region->at(binding.address));
  window->region = region;
  window->qp = qp;
  return Cause::none;
}

bool KeyTable::invalidate(MemoryKey key, Serial pd, std::optional<Serial> through_qp) {
  const std::lock_guard held(window_latch);
  Grant* window = find(key);
  if (window == nullptr || window->kind != Grant::Kind::window_2 || window->region == nullptr ||
      window->pd != pd || (through_qp && *through_qp != window->qp)) {
    return false;
  }
  unbind(*window);
  return true;
}

}  // namespace uroce::roce
