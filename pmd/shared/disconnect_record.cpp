#include "pmd/shared/disconnect_record.h"

#include <sys/resource.h>

#include "pmd/kernel/no_cancel.h"

namespace uroce::shared {

using roce::ManagementDatagram;

namespace {

/// The file takes memory only where it is written, so it has room for any number of ids. Going over
/// the limit on file sizes would raise SIGXFSZ.
size_t record_size() {
  constexpr size_t kMostEntries = size_t{1} << 20;
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  return std::min<size_t>(kMostEntries * sizeof(DisconnectRecord::Entry), file_size.rlim_cur);
}

}  // namespace

DisconnectRecord::DisconnectRecord()
    : file_(rings::SharedMemory::create("uroce-disconnects", record_size())) {}

void DisconnectRecord::set(cm::CommId id, const ManagementDatagram& disconnect) noexcept {
  try {
    const size_t end = places_.size() + free_places_.size();
    // So that release() never allocates.
    free_places_.reserve(std::bit_ceil(end + 1));
    const auto [entry, is_new] = places_.try_emplace(id, end);
    if (is_new && !free_places_.empty()) {
      entry->second = free_places_.back();
      free_places_.pop_back();
    }
    write(entry->second, disconnect);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): see the declaration
  }
}

void DisconnectRecord::revoke(cm::CommId id) noexcept {
  if (const auto entry = places_.find(id); entry != places_.end()) write(entry->second, {});
  release(id);
}

void DisconnectRecord::release(cm::CommId id) noexcept {
  if (const auto entry = places_.extract(id)) free_places_.push_back(entry.mapped());
}

void DisconnectRecord::write(size_t place, const ManagementDatagram& datagram) const {
  const NoCancel no_cancel;
  const Entry entry{datagram};
  std::ignore = pwrite(file_.get(), &entry, sizeof entry, static_cast<off_t>(place * sizeof entry));
}

void DisconnectSender::add(rings::SharedMemory record) {
  pending_.push_back({std::move(record)});
  deadline_ = {};
}

void DisconnectSender::clear() noexcept {
  pending_.clear();
  deadline_ = kNever;
}

void DisconnectSender::run(roce::ManagementPort& management, Time now) {
  constexpr Duration kPause = std::chrono::seconds(1);
  if (management.has_queued()) return;
  deadline_ = kNever;
  std::erase_if(pending_, [&](PendingRecord& pending) {
    if (pending.due <= now && !read_on(pending, management)) {
      if (pending.next == 0 || ++pending.rounds_done == rounds_) return true;
      pending.next = 0;
      pending.due = now + kPause;
    }
    deadline_ = std::min(deadline_, pending.due);
    return false;
  });
}

bool DisconnectSender::read_on(PendingRecord& pending, roce::ManagementPort& management) const {
  using Entry = DisconnectRecord::Entry;
  const size_t end = pending.next + wire::kBurstSize / 2;
  const Bytes entries = pending.record.front(end * sizeof(Entry));
  for (; pending.next < entries.size() / sizeof(Entry); ++pending.next) {
    const auto [datagram, was_used] = load<Entry>(&entries[pending.next * sizeof(Entry)]);
    if (was_used == 0) return false;
    if (cm::decode(datagram.mad) && filter_(datagram)) management.send(datagram);
  }
  return pending.next == end;
}

}  // namespace uroce::shared
