// What the ports of all programs on a shared device have in common: joining it, joining it again
// after a fork, and sharing its numbers and names.
#pragma once

#include "pmd/shared/member.h"
#include "pmd/sharing.h"

namespace uroce::shared {

class MemberPort : public Port, public pmd::Sharing, protected rings::Mesh::Observer {
 public:
  [[nodiscard]] Time now() const final { return pmd::steady_now(); }
  void after_fork() noexcept final;

  void serve(roce::Resources& resources, roce::ManagementPort& management) final;
  std::unique_ptr<cm::Registry> cm_registry(uint64_t secret) final;
  bool claim_xrc_file(const pmd::FileId& file) final;
  void release_xrc_file(const pmd::FileId& file) noexcept final;

 protected:
  MemberPort(Place place, Log log) : place_(std::move(place)), log_(log) {}

  /// Joins the device if need be. Throws Error.
  Member& member();

  /// The process has joined. If this throws, it leaves again.
  virtual void attach(Member& member) = 0;
  /// The process is about to leave. It must touch nothing that other processes share.
  virtual void detach() noexcept = 0;
  /// The process has a new block of QP numbers, none of which is in use yet.
  virtual void claimed_qp_block() noexcept {}

  /// Whether the peer of a dead process's connection is an id of this process.
  [[nodiscard]] bool is_receiver_of(const roce::ManagementDatagram& disconnect) const;

  void report(std::string_view problem) noexcept final { log_(problem); }

  /// Null in a forked child that has not needed the device yet.
  std::unique_ptr<Member> member_;
  rings::Counters counters_;
  /// Null until the device has called serve().
  roce::ManagementPort* management_ = nullptr;

 private:
  class QpLedger;

  void share_qp_numbers();

  Place place_;
  /// A forked child joins through these, as it may not be able to open the folder.
  std::shared_ptr<const rings::DeviceFiles> files_;
  Log log_;
  roce::Resources* resources_ = nullptr;
};

}  // namespace uroce::shared
