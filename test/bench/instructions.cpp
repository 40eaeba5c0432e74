// Usage: bench-instructions WORK MESSAGES [keeps-polling]
//
// Moves 64-byte messages between two devices on one lcore, joined by rte_eth_from_rings(), for
// callgrind to count the instructions of the function `measured`. They include both ends and this
// program. WORK is one of:
//
//   write      WRITEs in lists of 32 on one QP, the last of each list signalled
//   srq        SENDs with immediate, posted singly over 16 QPs into one SRQ, one in 16 signalled
//   ping-pong  SENDs that each wait for the one in the other direction, one in 16 signalled
#include <rte_eal.h>
#include <rte_eth_ring.h>
#include <rte_ring.h>
#include <uroce/uroce.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace {

constexpr uint32_t kMessageSize = 64;
constexpr uint32_t kListSize = 32;
constexpr uint32_t kSignalInterval = 16;
constexpr uint32_t kServerQps = 16;
constexpr uint32_t kDepth = 256;
constexpr uint64_t kWarmUpMessages = 4096;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "bench-instructions: %s failed: %s\n", what, uroce_last_error());
  std::exit(1);
}

struct Host {
  Host(const char* name, rte_ring* rx, rte_ring* tx, const char* address, uint32_t flags) {
    const int port = rte_eth_from_rings(name, &rx, 1, &tx, 1, 0);
    require(port >= 0, "making a ring port");
    const uroce_port_attr port_attr{
        .size = sizeof port_attr, .address = address, .port_id = static_cast<uint16_t>(port)};
    const uroce_device_attr attr{.size = sizeof attr, .seed = port + 1U, .flags = flags};
    context = uroce_open_device(&port_attr, &attr);
    require(context != nullptr, "opening a device");
    pd = uroce_alloc_pd(context);
    cq = uroce_create_cq(context, 4 * kDepth, nullptr, nullptr, 0);
    region = uroce_reg_mr(pd, memory.data(), memory.size(),
                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    require(cq != nullptr, "making a CQ");
    require(region != nullptr, "making a region");
    sge = {reinterpret_cast<uintptr_t>(memory.data()), kMessageSize, region->lkey};
    receive = {.sg_list = &sge, .num_sge = 1};
  }

  ibv_qp* make_qp(ibv_srq* srq = nullptr) const {
    ibv_qp_init_attr attr{.send_cq = cq,
                          .recv_cq = cq,
                          .srq = srq,
                          .cap = {kDepth, kDepth, 1, 1},
                          .qp_type = IBV_QPT_RC};
    ibv_qp* qp = uroce_create_qp(pd, &attr);
    require(qp != nullptr, "making a QP");
    return qp;
  }

  /// Every completion must be a success.
  std::span<const ibv_wc> poll() {
    const int count = ibv_poll_cq(cq, static_cast<int>(completions.size()), completions.data());
    const auto polled = std::span(completions).first(count);
    for (const ibv_wc& wc : polled) require(wc.status == IBV_WC_SUCCESS, "a request");
    return polled;
  }

  ibv_context* context;
  ibv_pd* pd;
  ibv_cq* cq;
  ibv_mr* region;
  ibv_sge sge{};
  ibv_recv_wr receive{};
  std::array<ibv_wc, kListSize> completions{};
  alignas(64) std::array<uint8_t, kListSize * kMessageSize> memory{};
};

void connect_to(ibv_qp* qp, const ibv_qp* peer) {
  ibv_qp_attr attr{.qp_state = IBV_QPS_INIT,
                   .path_mtu = IBV_MTU_1024,
                   .dest_qp_num = peer->qp_num,
                   .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                   .ah_attr = {.grh = {.sgid_index = 1}, .is_global = 1, .port_num = 1},
                   .min_rnr_timer = 12,
                   .port_num = 1,
                   .timeout = 14,
                   .retry_cnt = 7,
                   .rnr_retry = 7};
  require(uroce_query_gid(peer->context, 1, 1, &attr.ah_attr.grh.dgid) == 0, "reading a GID");
  const auto move_to = [&](ibv_qp_state state, int mask) {
    attr.qp_state = state;
    require(uroce_modify_qp(qp, &attr, IBV_QP_STATE | mask) == 0, "modifying a QP");
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_MAX_QP_RD_ATOMIC);
}

/// Returns the client's QP and the server's.
std::array<ibv_qp*, 2> connect(const Host& client, const Host& server, ibv_srq* srq = nullptr) {
  const std::array qps{client.make_qp(), server.make_qp(srq)};
  connect_to(qps[0], qps[1]);
  connect_to(qps[1], qps[0]);
  return qps;
}

void post(ibv_qp* qp, ibv_send_wr& request) {
  ibv_send_wr* refused = nullptr;
  require(ibv_post_send(qp, &request, &refused) == 0, "posting a request");
}

unsigned flags_of(uint64_t message) {
  return (message + 1) % kSignalInterval == 0 ? IBV_SEND_SIGNALED : 0;
}

template <class Work>
[[gnu::noinline]] void measured(Work& work, uint64_t messages) {
  work(messages);
}

template <class Work>
void warm_up_and_measure(Work work, uint64_t messages) {
  work(kWarmUpMessages);
  measured(work, messages);
}

void write_in_lists(Host& client, Host& server, uint64_t messages) {
  ibv_qp* qp = connect(client, server)[0];
  std::array<ibv_send_wr, kListSize> list{};
  for (uint32_t i = 0; i < kListSize; ++i) {
    list[i] = {.sg_list = &client.sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
    list[i].wr.rdma = {server.sge.addr + i * kMessageSize, server.region->rkey};
    if (i != 0) list[i - 1].next = &list[i];
  }
  list.back().send_flags = IBV_SEND_SIGNALED;
  const auto work = [&](uint64_t count) {
    for (uint64_t sent = 0; sent < count; sent += kListSize) {
      post(qp, list.front());
      do {
        uroce_poll(server.context);
      } while (client.poll().empty());
    }
  };
  warm_up_and_measure(work, messages);
}

void send_into_srq(Host& client, Host& server, uint64_t messages) {
  ibv_srq_init_attr attr{.attr = {.max_wr = kDepth, .max_sge = 1}};
  ibv_srq* srq = uroce_create_srq(server.pd, &attr);
  require(srq != nullptr, "making an SRQ");
  const auto post_receive = [&] {
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_srq_recv(srq, &server.receive, &refused) == 0, "posting a receive");
  };
  for (uint32_t i = 0; i < kDepth; ++i) post_receive();
  std::array<ibv_qp*, kServerQps> qps{};
  for (ibv_qp*& qp : qps) qp = connect(client, server, srq)[0];

  ibv_send_wr request{.sg_list = &client.sge, .num_sge = 1, .opcode = IBV_WR_SEND_WITH_IMM};
  const auto work = [&](uint64_t count) {
    // Each round has one message for each QP.
    for (uint64_t round = 0; round < count / kServerQps; ++round) {
      for (uint32_t i = 0; i < kServerQps; ++i) {
        request.send_flags = flags_of(round + i);
        post(qps[i], request);
      }
      for (size_t received = 0; received < kServerQps;) {
        client.poll();
        const size_t polled = server.poll().size();
        for (size_t i = 0; i < polled; ++i) post_receive();
        received += polled;
      }
    }
  };
  warm_up_and_measure(work, messages);
}

void ping_pong(Host& client, Host& server, uint64_t messages) {
  const std::array hosts{&client, &server};
  const std::array qps = connect(client, server);
  const auto post_receive = [&](size_t side) {
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(qps[side], &hosts[side]->receive, &refused) == 0, "posting a receive");
  };
  for (uint32_t i = 0; i < 2 * kDepth; ++i) post_receive(i % 2);

  const auto work = [&](uint64_t count) {
    for (uint64_t message = 0; message < count; ++message) {
      const size_t from = message % 2;
      ibv_send_wr request{.sg_list = &hosts[from]->sge,
                          .num_sge = 1,
                          .opcode = IBV_WR_SEND,
                          .send_flags = flags_of(message / 2)};
      post(qps[from], request);
      for (bool has_arrived = false; !has_arrived;) {
        for (const ibv_wc& wc : hosts[1 - from]->poll()) has_arrived |= wc.opcode == IBV_WC_RECV;
        if (!has_arrived) uroce_poll(hosts[from]->context);
      }
      post_receive(1 - from);
    }
  };
  warm_up_and_measure(work, messages);
}

}  // namespace

// A program runs a hundred times slower under callgrind, and on a busy machine slower still. The
// devices take their clock's rate from this function, so their timers fire as seldom as they would
// at full speed, and the count does not depend on the machine.
extern "C" uint64_t rte_get_tsc_hz() {
  constexpr uint64_t kUsualHertz = 3'000'000'000;
  constexpr uint64_t kSlowdown = 1000;
  return kUsualHertz * kSlowdown;
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(Host&, Host&, uint64_t)> works = {
      {"write", write_in_lists}, {"srq", send_into_srq}, {"ping-pong", ping_pong}};
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 2 || !works.contains(words[0])) {
    std::fputs("usage: bench-instructions write|srq|ping-pong MESSAGES [keeps-polling]\n", stderr);
    return 2;
  }
  std::array<std::string, 8> options = {"bench", "--no-huge",      "--no-pci", "--no-shconf",
                                        "-m128", "--no-telemetry", "-l0",      "--log-level=error"};
  std::vector<char*> eal;
  eal.reserve(options.size());
  for (std::string& option : options) eal.push_back(option.data());
  require(rte_eal_init(static_cast<int>(eal.size()), eal.data()) >= 0, "starting the EAL");

  constexpr unsigned kOneProducerAndConsumer = RING_F_SP_ENQ | RING_F_SC_DEQ;
  rte_ring* forth = rte_ring_create("forth", 2 * kDepth, 0, kOneProducerAndConsumer);
  rte_ring* back = rte_ring_create("back", 2 * kDepth, 0, kOneProducerAndConsumer);
  const uint32_t flags =
      UROCE_DEVICE_SINGLE_THREADED | (words.size() > 2 ? UROCE_DEVICE_KEEPS_POLLING : 0);
  Host client("client", back, forth, "10.0.0.1/24", flags);
  Host server("server", forth, back, "10.0.0.2/24", flags);
  works.at(words[0])(client, server, std::stoull(words[1]));
  return 0;
}
