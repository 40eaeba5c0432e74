// QP numbers, CM ids, ports and XRC domains across the processes of a device.
#include <fcntl.h>
#include <malloc.h>

#include <fstream>
#include <set>

#include "lib/base/log.h"
#include "lib/device/device.h"
#include "pmd/shared/shared_ledger.h"
#include "test/shared/site.h"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;
using shared::Claims;

constexpr uint32_t kBlocks = roce::BlockLedger::kBlocks;

/// A process that has only a ledger, with a clock that the test sets.
class LedgerProcess {
 public:
  LedgerProcess(const Site& site, const Time& time)
      : membership_(rings::Membership::join([&] { return shared::locate(site.place()); })),
        ledger(claims_, time) {}

 private:
  class Ledger final : public shared::SharedLedger {
   public:
    Ledger(Claims& claims, const Time& time)
        : SharedLedger([&claims]() -> Claims& { return claims; }, Claims::Numbers::qp),
          time_(time) {}
    [[nodiscard]] Time now() const override { return time_; }

   private:
    const Time& time_;
  };

  rings::Membership membership_;
  rings::LockFile file_{membership_.files->ports};
  Claims claims_{membership_.registry, file_};

 public:
  Ledger ledger;
};

ibv_qp* create_numbered(const Node& node, uint32_t number) {
  ibv_qp_init_attr_ex attr{.send_cq = node.cq,
                           .recv_cq = node.cq,
                           .cap = {1, 1, 1, 1},
                           .qp_type = IBV_QPT_RC,
                           .comp_mask = IBV_QP_INIT_ATTR_PD,
                           .pd = node.pd};
  return uroce_create_qp_numbered(node.context, &attr, number);
}

/// How many file locks this process holds, by the kernel's account.
size_t count_file_locks() {
  size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fdinfo")) {
    std::ifstream info(entry.path());
    for (std::string line; std::getline(info, line);) count += line.starts_with("lock:") ? 1 : 0;
  }
  return count;
}

TEST(processes_that_come_and_go_repeat_no_qp_number) {
  Site site;
  Node& stayer = site.add_client();
  std::set<uint32_t> numbers;
  for (int process = 0; process < 8; ++process) {
    Node& node = site.add_client();
    for (int count = 0; count < 300; ++count) {
      for (const Node* each : {&stayer, &node}) {
        ibv_qp* qp = each->create_qp();
        CHECK(numbers.insert(qp->qp_num).second);
        must(uroce_destroy_qp(qp));
      }
    }
    site.write(stayer, join(stayer, node).a, node, 100);
    node.die();
  }
}

TEST(a_block_rests_after_its_process_has_died_or_released_it) {
  const Site site;
  Time now{1h};
  LedgerProcess survivor(site, now);
  const uint32_t abandoned = LedgerProcess(site, now).ledger.claim_next().value();
  const uint32_t released = survivor.ledger.claim_next().value();
  survivor.ledger.release(released, now + 5min);
  for (uint32_t count = 2; count < kBlocks; ++count) {
    const uint32_t block = survivor.ledger.claim_next().value();
    CHECK(block != abandoned);
    CHECK(block != released);
    survivor.ledger.release(block, now + 10min);
  }

  LedgerProcess newcomer(site, now);
  now += roce::kNumberRest - 1s;
  CHECK(!newcomer.ledger.claim_next());
  now += 1s;
  CHECK_EQ(newcomer.ledger.claim_next().value(), abandoned);
  now = Time{1h} + 5min;
  CHECK_EQ(newcomer.ledger.claim_next().value(), released);
}

TEST(a_fixed_qp_number_is_one_processs_until_that_ends) {
  constexpr uint32_t kFixed = 0x11;
  Site site;
  Node& first = site.add_client();
  Node& second = site.add_client();
  must(create_numbered(first, kFixed));
  CHECK(create_numbered(second, kFixed) == nullptr);
  CHECK_EQ(errno, EADDRINUSE);
  first.die();
  ibv_qp* fixed = must(create_numbered(second, kFixed));

  Node& peer = site.add_client();
  ibv_qp* qp = peer.create_qp();
  connect(qp, {}, {second.gid(), kFixed});
  connect(fixed, {}, {peer.gid(), qp->qp_num});
  site.write(peer, qp, second, 100);
}

TEST(processes_with_predictable_numbers_get_different_small_ones) {
  const Site site;
  const uroce_device_attr attr{.size = sizeof attr, .flags = UROCE_DEVICE_PREDICTABLE_IDS};
  const auto open = [&] {
    return std::make_unique<lib::Device>(shared::open_port(site.place(), lib::log), attr);
  };
  std::array<uint8_t, 1> object{};
  const std::array devices{open(), open(), open()};
  std::set<uint32_t> numbers;
  for (int count = 0; count < 100; ++count) {
    for (const auto& device : devices) {
      CHECK(
          numbers.insert(device->resources().qps.add(reinterpret_cast<roce::Qp&>(object))).second);
    }
  }
  CHECK(*numbers.rbegin() < 512);
}

// Linux walks a file's list of locks at each call, so locks that grow with the connections would
// make connecting quadratic.
TEST(ports_and_qps_take_only_a_few_file_locks) {
  Site site;
  const Node& node = site.add_client();
  const size_t before = count_file_locks();
  if (before == 0) skip("the kernel does not list locks in /proc/self/fdinfo");
  for (uint16_t count = 0; count < 1000; ++count) {
    must(bind_to(node.create_id(), "0.0.0.0", 0));
    must(bind_to(node.create_id(), "127.0.0.1", 2000 + 2 * count));
    must(uroce_destroy_qp(node.create_qp()));
  }
  CHECK(count_file_locks() < before + 10);
}

// AddressSanitizer replaces malloc, and mallinfo2() then sees nothing.
#ifndef __SANITIZE_ADDRESS__
TEST(connections_that_have_ended_leave_no_memory_behind) {
  constexpr uint16_t kServerPort = 7471;
  constexpr size_t kConnections = 1000;
  Site site;
  Node& client = site.add_client();
  Node& server = site.add_client();
  std::ignore = server.listen("0.0.0.0", kServerPort);
  const auto heap_after_a_round = [&] {
    std::vector<std::pair<rdma_cm_id*, rdma_cm_id*>> connections(kConnections);
    for (auto& connection : connections) connection = site.connect(client, server, kServerPort);
    for (const auto& [active, passive] : connections) {
      must(uroce_cm_destroy_id(active));
      must(uroce_cm_destroy_id(passive));
    }
    site.run_until(
        [&] { return client.counter("cm_connections") + server.counter("cm_connections") == 0; });
    return mallinfo2().uordblks;
  };
  const size_t first = heap_after_a_round();
  CHECK(first != 0);
  heap_after_a_round();
  CHECK(heap_after_a_round() < first + 16 * kConnections);
}
#endif

TEST(an_ephemeral_port_cannot_be_bound_by_another_process_until_its_own_dies) {
  Site site;
  Node& owner = site.add_client();
  const Node& other = site.add_client();
  std::vector<uint16_t> ports;
  for (int count = 0; count < 10; ++count) {
    rdma_cm_id* id = owner.create_id();
    must(bind_to(id, "0.0.0.0", 0));
    ports.push_back(ntohs(id->route.addr.src_sin.sin_port));
    CHECK_EQ(bind_to(other.create_id(), "127.0.0.1", ports.back()), EADDRINUSE);
  }
  owner.die();
  for (const uint16_t port : ports) CHECK_EQ(bind_to(other.create_id(), "127.0.0.1", port), 0);
}

TEST(a_second_process_is_refused_an_xrc_domain_on_the_same_file) {
  Site site;
  const Node& first = site.add_client();
  Node& second = site.add_client();
  const Scratch scratch;
  const Descriptor file(open((scratch.path / "xrc").c_str(), O_CREAT | O_RDWR, S_IRWXU));
  const auto open_domain = [&](const Node& node, int flags) {
    ibv_xrcd_init_attr attr{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, file.get(), flags};
    return ibv_open_xrcd(node.context, &attr);
  };
  const std::array handles{must(open_domain(first, O_CREAT)), must(open_domain(first, 0))};
  for (ibv_xrcd* handle : handles) {
    for (const int flags : {0, O_CREAT, O_CREAT | O_EXCL}) {
      CHECK(open_domain(second, flags) == nullptr);
      CHECK_EQ(errno, (flags & O_EXCL) != 0 ? EEXIST : EBUSY);
      CHECK(std::string_view(uroce_last_error()).find("another process") != std::string::npos);
    }
    must(ibv_close_xrcd(handle));
  }
  must(open_domain(second, O_CREAT));
  second.die();
  must(open_domain(first, O_CREAT));
}

}  // namespace
}  // namespace uroce::test
