#include "pmd/shared/claims.h"

#include <algorithm>
#include <thread>

#include "pmd/kernel/no_cancel.h"
#include "pmd/shared/protocol.h"
#include "roce/base/secret.h"
#include "roce/resource/qp_table.h"

namespace uroce::shared {
namespace {

// The file has the two tables of blocks, and then the ports. A table starts with a page for its
// secret and its cursor.
constexpr uint64_t kTableHeaderSize = 4096;
constexpr uint64_t kTableSize =
    kTableHeaderSize + roce::BlockLedger::kBlocks * sizeof(Claims::BlockRecord);
constexpr uint64_t kPortsStart = 2 * kTableSize;

/// The locks below this are those of range_of_port().
constexpr uint64_t kRecordLocksStart = uint64_t{1} << 59;
constexpr uint64_t kSecretLocksStart = uint64_t{1} << 60;
constexpr uint64_t kSecretCount = uint64_t{1} << 59;

uint64_t start_of(Claims::Numbers numbers) { return static_cast<uint64_t>(numbers) * kTableSize; }

}  // namespace

rings::Name Claims::name_of(Numbers numbers, uint32_t block) {
  return name_of_block(static_cast<uint32_t>(numbers) * roce::BlockLedger::kBlocks + block);
}

Claims::Place<uint32_t> Claims::cursor_of(Numbers numbers) {
  return {start_of(numbers) + sizeof(uint64_t)};
}

Claims::Place<Claims::BlockRecord> Claims::record_of(Numbers numbers, uint32_t block) {
  return {start_of(numbers) + kTableHeaderSize + block * sizeof(BlockRecord)};
}

Claims::Place<Claims::PortRecord> Claims::record_of(cm::PortSpace space, uint16_t port) {
  constexpr std::array kSpaces{cm::PortSpace::tcp, cm::PortSpace::udp, cm::PortSpace::ib};
  const auto table = static_cast<uint64_t>(std::ranges::find(kSpaces, space) - kSpaces.begin());
  return {kPortsStart + (table << 16 | port) * sizeof(PortRecord)};
}

Claims::Claims(rings::Registry& registry, rings::LockFile& file)
    : registry_(registry),
      file_(file),
      permutations_{Permutation(roce::QpTable::kBits, secret_of(Numbers::qp)),
                    Permutation(cm::kCommIdBits, secret_of(Numbers::comm_id))} {}

uint64_t Claims::secret_of(Numbers numbers) {
  constexpr int kMostMilliseconds = 10'000;
  const NoCancel no_cancel;
  const Place<uint64_t> place{start_of(numbers)};
  const rings::Range secrets{kSecretLocksStart + static_cast<uint64_t>(numbers) * kSecretCount,
                             kSecretCount};
  for (int waited = 0; waited < kMostMilliseconds; ++waited) {
    const RecordLock chooser(file_, place.offset);
    std::optional<uint64_t> secret;
    if (const std::optional<rings::Range> held = file_.find(secrets)) {
      secret = held->start - secrets.start;
    } else if (chooser.is_held()) {
      secret = read(place) % kSecretCount;
      if (secret == 0) secret = draw_secret() % kSecretCount;
      write(place, *secret);
    }
    if (secret && file_.lock({secrets.start + *secret}, rings::LockFile::Mode::shared)) {
      return *secret;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  refuse(EBUSY, "the process that is setting up the device has been stopped: resume or end it");
}

void Claims::read_bytes(uint64_t offset, void* to, size_t size) const noexcept {
  const NoCancel no_cancel;
  std::ignore = pread(file_.fd(), to, size, static_cast<off_t>(offset));
}

bool Claims::write_bytes(uint64_t offset, const void* from, size_t size) noexcept {
  const NoCancel no_cancel;
  return std::cmp_equal(pwrite(file_.fd(), from, size, static_cast<off_t>(offset)), size);
}

Claims::RecordLock::RecordLock(rings::LockFile& file, uint64_t offset)
    : file_(file),
      range_{kRecordLocksStart + offset},
      is_held_(file.lock(range_, rings::LockFile::Mode::exclusive)) {}

Claims::RecordLock::~RecordLock() {
  if (is_held_) file_.unlock(range_);
}

}  // namespace uroce::shared
