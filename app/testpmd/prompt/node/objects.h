// The verbs objects that commands make, each under a name.
#pragma once

#include <map>
#include <utility>

#include "app/testpmd/base/address.h"
#include "app/testpmd/base/record.h"
#include "app/testpmd/base/verbs.h"
#include "app/testpmd/prompt/language/parameter.h"

namespace uroce::testpmd::prompt {

class Node;
struct CmConnection;

/// An object holds a shared pointer to each object that it needs, so that those outlive it.
struct Object {
  Object(Node& owner, std::string_view own_kind, std::string own_name)
      : node(owner), kind(own_kind), name(std::move(own_name)) {}
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  [[nodiscard]] virtual Record record() const = 0;
  /// Throws Error if the device refuses to destroy it.
  virtual void close() = 0;

  Node& node;
  /// As in commands, such as "qp".
  std::string_view kind;
  std::string name;
};

struct Region final : Object {
  static constexpr std::string_view kKind = "mr";
  Region(Node& owner, std::string own_name, size_t size)
      : Object(owner, kKind, std::move(own_name)), memory(size) {}
  [[nodiscard]] Record record() const override;
  void close() override;

  /// What `offset` and `length` choose; by default, all from the offset on. Throws Error.
  [[nodiscard]] MutableBytes part(uint64_t offset, std::optional<uint64_t> length) const;

  Buffer memory;
  uint64_t address = 0;
  uint64_t access = 0;
  Owned<ibv_mr> mr{nullptr, nullptr};
};

struct Window final : Object {
  static constexpr std::string_view kKind = "mw";
  using Object::Object;
  [[nodiscard]] Record record() const override;
  void close() override;

  /// Of its last binding.
  uint32_t rkey = 0;
  Owned<ibv_mw> mw{nullptr, nullptr};
};

struct CompletionQueue final : Object {
  static constexpr std::string_view kKind = "cq";
  CompletionQueue(Node& owner, std::string own_name, uint32_t depth);
  [[nodiscard]] Record record() const override;
  void close() override;

  /// Takes the next completion, if there is one. Throws Error.
  [[nodiscard]] std::optional<Record> poll() const;
  /// One for each field that a completion can have.
  static Parameters completion_conditions();

  Owned<ibv_cq> cq;
};

struct SharedQueue final : Object {
  static constexpr std::string_view kKind = "srq";
  using Object::Object;
  [[nodiscard]] Record record() const override;
  void close() override;

  /// Only with XRC.
  std::shared_ptr<CompletionQueue> cq;
  Owned<ibv_srq> srq{nullptr, nullptr};
  uint64_t last_id = 0;
};

struct RemoteRegion {
  uint64_t address = 0;
  uint32_t rkey = 0;
};

struct QueuePair final : Object {
  static constexpr std::string_view kKind = "qp";
  QueuePair(Node& owner, std::string own_name);
  ~QueuePair() override;
  [[nodiscard]] Record record() const override;
  void close() override;

  /// One for each field that a QP's record can have.
  static Parameters conditions();

  [[nodiscard]] ibv_qp_attr query() const;
  void modify(ibv_qp_attr attr, int mask);
  /// From RESET to INIT, or for UD to RTS.
  void initialise();
  /// Tells the fault rules which remote QP it is connected to.
  void register_with_fault_rules() const;
  ibv_ah* path_to(const IpAddress& destination);

  std::shared_ptr<CompletionQueue> send_cq;
  std::shared_ptr<CompletionQueue> receive_cq;
  std::shared_ptr<SharedQueue> srq;
  std::map<IpAddress, Owned<ibv_ah>> paths;
  Owned<ibv_qp> qp{nullptr, nullptr};
  std::unique_ptr<CmConnection> link;

  /// Which of the ibv_wr_* operations it was made with.
  uint64_t operations = 0;
  uint32_t access = 0;
  uint32_t qkey = 0;
  std::optional<IpAddress> peer;
  uint32_t remote_qp = 0;
  std::optional<RemoteRegion> remote;
  /// The multicast groups that it is attached to.
  std::vector<ibv_gid> groups;
  uint64_t last_id = 0;
};

}  // namespace uroce::testpmd::prompt
