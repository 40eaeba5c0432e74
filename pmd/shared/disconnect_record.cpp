#include "pmd/shared/disconnect_record.h"

#include <sys/mman.h>

#include "pmd/kernel/no_cancel.h"
#include "pmd/shared/protocol.h"

namespace uroce::shared {

using roce::ManagementDatagram;

DisconnectRecord::DisconnectRecord()
    : file_(opened(memfd_create("uroce-disconnects", MFD_CLOEXEC), "cannot make a memfd")) {}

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
  std::ignore =
      pwrite(fd(), &datagram, sizeof datagram, static_cast<off_t>(place * sizeof datagram));
}

void DisconnectSender::add(Descriptor record) {
  pending_.push_back({std::move(record)});
  deadline_ = {};
}

void DisconnectSender::clear() noexcept {
  pending_.clear();
  deadline_ = kNever;
}

void DisconnectSender::run(roce::ManagementPort& management, Time now) {
  constexpr Duration kPause = std::chrono::seconds(1);
  if (management.has_work()) return;
  const NoCancel no_cancel;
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
  constexpr size_t kSize = sizeof(ManagementDatagram);
  std::array<ManagementDatagram, wire::kBurstSize / 2> batch;
  const ssize_t size = pread(pending.record.get(), batch.data(), sizeof batch,
                             static_cast<off_t>(pending.next * kSize));
  const size_t count = size < 0 ? 0 : static_cast<size_t>(size) / kSize;
  for (const ManagementDatagram& datagram : std::span(batch).first(count)) {
    if (cm::decode(datagram.mad) && concern_(datagram)) management.send(datagram);
  }
  pending.next += count;
  return count == batch.size() && pending.next < size_t{1} << kCommIdBits;
}

}  // namespace uroce::shared
