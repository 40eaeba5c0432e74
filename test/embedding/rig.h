// Devices on ring ports with several queues, under an EAL with a worker and a service lcore.
#pragma once

#include <uroce/uroce.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <thread>

#include "pmd/ethdev/dpdk.h"
#include "test/support/post.h"

namespace uroce::test {

inline constexpr unsigned kWorkerLcore = 1;
inline constexpr unsigned kServiceLcore = 2;
inline constexpr const char* kAddressA = "192.0.2.1/24,2001:db8::1/64";
inline constexpr const char* kAddressB = "192.0.2.2/24,2001:db8::2/64";

void start_eal();

/// Two ring ports, back to back. What either sends on queue n arrives on queue n + `shift`.
class Cable {
 public:
  explicit Cable(unsigned queues = 1, unsigned shift = 0);
  Cable(const Cable&) = delete;
  Cable& operator=(const Cable&) = delete;
  ~Cable();

  /// What that end receives on its first queue.
  [[nodiscard]] rte_ring* arrivals(size_t end) const { return arrivals_[end].front(); }

  std::array<uint16_t, 2> ids{};

 private:
  std::string name_;
  std::array<std::vector<rte_ring*>, 2> arrivals_;
};

struct FreePool {
  void operator()(rte_mempool* pool) const { rte_mempool_free(pool); }
};
using MbufPool = std::unique_ptr<rte_mempool, FreePool>;

MbufPool make_pool(unsigned size = 2047, uint16_t data_room = RTE_MBUF_DEFAULT_BUF_SIZE);

/// As an application would.
void start_port(uint16_t port_id, uint16_t queues, rte_mempool* pool);

/// An open device, with the objects that most tests need.
struct Node {
  explicit Node(uroce_port_attr port, uint32_t flags = 0);

  [[nodiscard]] IpAddress address(uint8_t gid = kIpv4Gid) const;
  [[nodiscard]] ibv_cq* create_cq() const;
  /// In RESET, on `cq` unless the config names others.
  [[nodiscard]] ibv_qp* create_qp(const QpConfig& config = {}) const;
  [[nodiscard]] uint64_t counter(std::string_view name) const;

  Buffer buffer;
  Owned<ibv_context> device;
  ibv_context* context;
  ibv_pd* pd;
  ibv_cq* cq;
};

/// The ACK timeout is long enough for threads that share a core.
QpConfig with_long_timeout(QpConfig config = {});

QpPair connected_pair(const Node& a, const QpConfig& at_a, const Node& b, const QpConfig& at_b);

/// Calls `done` until it holds, or fails after 20 s.
void until(const std::function<bool()>& done, Where where = {});

/// The next completion, which must be a success. `step` runs while there is none.
ibv_wc await(ibv_cq* cq, const std::function<void()>& step = [] {}, Where where = {});

/// A thread that calls `step` for as long as it lives.
std::jthread repeat(std::function<void()> step);

/// Fails unless the call failed with this code, for a reason that has `words` in it.
void check_error(int result, int code, std::string_view words, Where where = {});

}  // namespace uroce::test
