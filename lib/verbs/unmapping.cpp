#include "lib/verbs/unmapping.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <boost/intrusive/set.hpp>

#include "lib/base/bounded_wait.h"
#include "lib/device/device.h"

namespace uroce::lib {
namespace {

struct OwnedHole : roce::Hole {
  /// The Unmapping that made it, and how many of the device's engines that has seen between steps.
  uint64_t serial;
  size_t engines_passed;
};

/// Regions may overlap. Sorted by the magnitude of their length and then by their start, those that
/// reach an address lie in one short run for each magnitude.
struct ByMagnitudeAndStart {
  using type = std::pair<int, uintptr_t>;
  type operator()(const UnmapWatch& watch) const {
    return {std::bit_width(watch.region.length), watch.region.host};
  }
};

/// The watched regions of the process. Nobody blocks or allocates while holding its lock.
class WatchList {
 public:
  void add(UnmapWatch& watch) {
    spin_until([this] { return try_lock(); });
    watches_.insert(watch);
    unlock();
  }

  void remove(UnmapWatch& watch) {
    spin_until([this] { return try_lock(); });
    watches_.erase(watches_.iterator_to(watch));
    for (roce::Hole* hole = std::exchange(watch.region.holes, nullptr); hole != nullptr;) {
      recycle(*std::exchange(hole, hole->next));
    }
    unlock();
  }

  /// Calls `visit`, under the lock, for each region that overlaps the range.
  template <class Visit>
  void for_each(uintptr_t start, uintptr_t end, Visit visit) {
    if (!succeeds_within_a_second([this] { return try_lock(); })) return;
    for (auto next = watches_.begin(); next != watches_.end();) {
      const int magnitude = ByMagnitudeAndStart()(*next).first;
      const uintptr_t longest = UINTPTR_MAX >> (64 - magnitude);
      const auto last = watches_.lower_bound({magnitude, end});
      for (next = watches_.lower_bound({magnitude, start - std::min(start, longest)}); next != last;
           ++next) {
        if (next->region.host + next->region.length > start) visit(*next);
      }
      next = watches_.lower_bound({magnitude + 1, 0});
    }
    unlock();
  }

  // These need the lock.

  uint64_t next_serial() { return ++serial_; }

  /// Null if memory has run out.
  OwnedHole* new_hole() {
    if (spare_ == nullptr) map_more_holes();
    return spare_ != nullptr ? static_cast<OwnedHole*>(std::exchange(spare_, spare_->next))
                             : nullptr;
  }

  void unlock() { is_locked_.store(false, std::memory_order_release); }

 private:
  bool try_lock() { return !is_locked_.exchange(true, std::memory_order_acquire); }

  void recycle(roce::Hole& hole) { hole.next = std::exchange(spare_, &hole); }

  /// By the system call itself, as mmap() may be what called us.
  void map_more_holes() {
    constexpr size_t kCount = 1024;
    const long address = syscall(SYS_mmap, nullptr, kCount * sizeof(OwnedHole),
                                 PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    if (address == -1) return;
    for (OwnedHole& hole : std::span(reinterpret_cast<OwnedHole*>(address), kCount)) {
      recycle(*std::construct_at(&hole));
    }
  }

  std::atomic<bool> is_locked_ = false;
  boost::intrusive::multiset<
      UnmapWatch,
      boost::intrusive::member_hook<UnmapWatch, decltype(UnmapWatch::hook), &UnmapWatch::hook>,
      boost::intrusive::key_of_value<ByMagnitudeAndStart>>
      watches_;
  roce::Hole* spare_ = nullptr;
  uint64_t serial_ = 0;
};

/// Null until the first region, and never destroyed.
constinit std::atomic<WatchList*> watch_list = nullptr;

WatchList& made_watch_list() {
  static WatchList* const list = [] {
    watch_list = new WatchList;
    // Taking the lock before a fork could deadlock with an allocator's. The list changes only under
    // a device's lock, which is held over a fork, so the child may simply free it.
    pthread_atfork(nullptr, nullptr, [] { watch_list.load()->unlock(); });
    return watch_list.load();
  }();
  return *list;
}

template <class Matches>
OwnedHole* find_hole(const UnmapWatch& watch, Matches matches) {
  for (roce::Hole* hole = watch.region.holes; hole != nullptr; hole = hole->next) {
    if (matches(*static_cast<OwnedHole*>(hole))) return static_cast<OwnedHole*>(hole);
  }
  return nullptr;
}

OwnedHole* hole_made_by(uint64_t serial, const UnmapWatch& watch) {
  return find_hole(watch, [serial](const OwnedHole& hole) { return hole.serial == serial; });
}

/// An engine checks a key and uses it within one step, and holds its lock for that step.
bool have_engines_passed(const Device& device, OwnedHole& hole) {
  for (; hole.engines_passed < device.engines().size(); ++hole.engines_passed) {
    const std::unique_lock owner(device.engines()[hole.engines_passed]->lock, std::try_to_lock);
    if (!owner) return false;
  }
  return true;
}

uintptr_t end_of_pages(uintptr_t start, size_t length) {
  const uintptr_t last_in_page = getpagesize() - 1;
  return length > UINTPTR_MAX - last_in_page - start
             ? start
             : (start + length + last_in_page) & ~last_in_page;
}

}  // namespace

UnmapWatch::UnmapWatch(Device& of_device, roce::KeyEntry& watched)
    : device(of_device), region(watched) {
  made_watch_list().add(*this);
}

UnmapWatch::~UnmapWatch() { made_watch_list().remove(*this); }

Unmapping::Unmapping(const void* address, size_t length) noexcept
    : start_(reinterpret_cast<uintptr_t>(address)), end_(start_) {
  WatchList* list = watch_list;
  // The kernel refuses a start within a page.
  if (list == nullptr || start_ % getpagesize() != 0) return;
  end_ = end_of_pages(start_, length);
  if (end_ == start_) return;
  list->for_each(start_, end_, [&](UnmapWatch& watch) {
    const uintptr_t start = std::max(start_, watch.region.host);
    const uintptr_t end = std::min(end_, watch.region.host + watch.region.length);
    const auto has_range = [&](const OwnedHole& old) {
      return old.start <= start && old.end >= end;
    };
    OwnedHole* hole = find_hole(watch, has_range) == nullptr ? list->new_hole() : nullptr;
    if (hole == nullptr) return;
    if (serial_ == 0) serial_ = list->next_serial();
    hole->start = start;
    hole->end = end;
    hole->serial = serial_;
    hole->engines_passed = 0;
    watch.region.add_hole(*hole);
  });
}

void Unmapping::wait_for_engines() const noexcept {
  if (serial_ == 0) return;
  // The list's lock is free between tries, so that a thread that holds a device's can go on.
  succeeds_within_a_second([this] {
    bool have_all_passed = true;
    watch_list.load()->for_each(start_, end_, [&](UnmapWatch& watch) {
      OwnedHole* hole = hole_made_by(serial_, watch);
      if (hole != nullptr && !have_engines_passed(watch.device, *hole)) have_all_passed = false;
    });
    return have_all_passed;
  });
}

void Unmapping::cancel() const noexcept {
  if (serial_ == 0) return;
  watch_list.load()->for_each(start_, end_, [this](UnmapWatch& watch) {
    if (OwnedHole* hole = hole_made_by(serial_, watch)) hole->end = 0;
  });
}

}  // namespace uroce::lib
