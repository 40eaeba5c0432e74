#include "pmd/shared/member_port.h"

#include "pmd/kernel/no_cancel.h"
#include "pmd/shared/cm_registry.h"
#include "pmd/shared/shared_ledger.h"

namespace uroce::shared {
namespace {

/// About a QP's default window of the largest frames. More would only spread the frames over more
/// of the cache.
constexpr uint32_t kClientRingLines = 16384;

}  // namespace

class MemberPort::QpLedger final : public SharedLedger {
 public:
  explicit QpLedger(MemberPort& port)
      : SharedLedger([&port]() -> Claims& { return port.member().claims; }, Claims::Numbers::qp),
        port_(port) {}

  std::optional<uint32_t> claim_next() override {
    const std::optional<uint32_t> block = SharedLedger::claim_next();
    if (block) port_.claimed_qp_block();
    return block;
  }

 private:
  MemberPort& port_;
};

Member& MemberPort::member() {
  if (member_) return *member_;
  const NoCancel no_cancel;
  rings::Mesh::Observer& observer = *this;
  auto fresh = std::make_unique<Member>(place_, observer, counters_, kClientRingLines, files_);
  files_ = fresh->membership.files;
  try {
    attach(*fresh);
  } catch (...) {
    detach();
    throw;
  }
  return *(member_ = std::move(fresh));
}

void MemberPort::after_fork() noexcept {
  detach();
  member_.reset();
  if (resources_ != nullptr) share_qp_numbers();
}

void MemberPort::serve(roce::Resources& resources, roce::ManagementPort& management) {
  resources_ = &resources;
  management_ = &management;
  share_qp_numbers();
}

void MemberPort::share_qp_numbers() { resources_->qps.share(std::make_unique<QpLedger>(*this)); }

std::unique_ptr<cm::Registry> MemberPort::cm_registry(uint64_t secret) {
  return std::make_unique<CmRegistry>([this]() -> Member& { return member(); }, secret);
}

bool MemberPort::claim_xrc_file(const pmd::FileId& file) {
  return member().registry.claim(name_of_xrc_file(file.device, file.inode));
}

void MemberPort::release_xrc_file(const pmd::FileId& file) noexcept {
  member_->registry.release(name_of_xrc_file(file.device, file.inode));
}

bool MemberPort::is_receiver_of(const roce::ManagementDatagram& disconnect) const {
  const std::optional<cm::Message> message = cm::decode(disconnect.mad);
  return message && member_->steering.owner(message->receiver()) == member_->slot();
}

}  // namespace uroce::shared
