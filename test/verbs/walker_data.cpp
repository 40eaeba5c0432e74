#include "test/verbs/walker.h"

namespace uroce::test {
namespace {

/// Every request has this id, so a completion with another is one that nobody asked for.
constexpr uint64_t kWalkId = 0x57414C4B;
constexpr uint32_t kLongestPiece = 1500;
/// No region holds it, so the engine never writes to it while a poster reads.
constexpr std::array<uint8_t, 128> kInlineData{};

constexpr std::array kUsualOpcodes = {IBV_WR_SEND,
                                      IBV_WR_SEND_WITH_IMM,
                                      IBV_WR_RDMA_WRITE,
                                      IBV_WR_RDMA_WRITE_WITH_IMM,
                                      IBV_WR_RDMA_READ,
                                      IBV_WR_ATOMIC_CMP_AND_SWP,
                                      IBV_WR_ATOMIC_FETCH_AND_ADD,
                                      IBV_WR_BIND_MW};

}  // namespace

ibv_sge Walker::any_sge(uint32_t length) {
  const Region* region = any_region();
  if (region == nullptr) return {0, length, 0};
  ibv_sge sge{region->iova + 8 * random_.below(256), length, region->mr->lkey};
  if (rarely() && coin()) sge = {sge.addr + spoil(8000), spoil(length), spoil(sge.lkey)};
  return sge;
}

Request Walker::any_request(const ibv_qp* qp) {
  Request request{.id = kWalkId,
                  .flags = rarely() ? random_.below(8) : unsigned{IBV_SEND_SIGNALED}};
  request.opcode =
      kUsualOpcodes[random_.below(qp->qp_type == IBV_QPT_UD ? 2 : kUsualOpcodes.size())];
  if (rarely()) request.opcode = static_cast<ibv_wr_opcode>(random_.below(16));
  if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
      request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    request.sges = {any_sge(spoil(8))};
  } else if (request.opcode <= IBV_WR_SEND_WITH_IMM && random_.below(4) == 0) {
    request.flags |= IBV_SEND_INLINE;
    request.sges = {{reinterpret_cast<uintptr_t>(kInlineData.data()), random_.below(80)}};
  } else {
    request.sges.resize(rarely() ? 4 : random_.below(3));
    for (ibv_sge& sge : request.sges) sge = any_sge(random_.below(kLongestPiece));
  }

  const Commons::Rumour& heard = rumour();
  const ibv_sge own = any_sge(0);
  request.remote = {own.addr, own.lkey};
  if (random_.below(4) == 0) {
    request.remote = {heard.address.load(std::memory_order_relaxed),
                      heard.key.load(std::memory_order_relaxed)};
  }
  request.srq_num = heard.srq_num.load(std::memory_order_relaxed);
  if (qp->qp_type == IBV_QPT_UD) {
    request.ah = any(ahs_);
    request.qp_num = coin() ? qp->qp_num : heard.qp_num.load(std::memory_order_relaxed);
    if (rarely()) request.qp_num = 0xFFFFFF;
    // Without an address handle these would be read as one.
    request.remote = {};
  }
  if (request.mw = any(windows_); request.mw != nullptr) request.key = request.mw->rkey;
  if (const Region* region = any_region()) {
    request.bind = {region->mr, region->iova, spoil(4096), IBV_ACCESS_REMOTE_WRITE};
  }
  return request;
}

void Walker::send() {
  ibv_qp* qp = any_qp();
  std::array requests = {any_request(qp), any_request(qp)};
  std::array list = {work_request(requests[0]), work_request(requests[1])};
  if (coin()) list[0].next = &list[1];
  ibv_send_wr* bad = nullptr;
  if (!note(ibv_post_send(qp, list.data(), &bad))) CHECK(bad == list.data() || bad == list[0].next);
}

void Walker::send_batch() {
  ibv_qp* plain = any_qp();
  ibv_qp_ex* qp = uroce_qp_to_qp_ex(plain);
  if (qp == nullptr) return;
  const Request request = any_request(plain);
  ibv_wr_start(qp);
  qp->wr_id = kWalkId;
  qp->wr_flags = IBV_SEND_SIGNALED;
  for (uint32_t left = random_.below(4); left > 0; --left) {
    if (!rarely()) ibv_wr_send(qp);
    if (rarely()) ibv_wr_rdma_read(qp, request.remote.key, request.remote.address);
    if (plain->qp_type == IBV_QPT_UD || rarely()) {
      ibv_wr_set_ud_addr(qp, request.ah, request.qp_num, kQkey);
    }
    if (plain->qp_type == IBV_QPT_XRC_SEND) ibv_wr_set_xrc_srqn(qp, request.srq_num);
    ibv_wr_set_sge_list(qp, request.sges.size(), request.sges.data());
  }
  if (rarely()) return ibv_wr_abort(qp);
  note(ibv_wr_complete(qp));
}

void Walker::bind() {
  ibv_qp* qp = any_qp();
  const Request request = any_request(qp);
  if (request.mw == nullptr) return;
  ibv_mw_bind binding{kWalkId, IBV_SEND_SIGNALED, request.bind};
  if (!note(ibv_bind_mw(qp, request.mw, &binding))) return;
  Commons::Rumour& news = rumour();
  news.address.store(request.bind.addr, std::memory_order_relaxed);
  news.key.store(request.mw->rkey, std::memory_order_relaxed);
}

void Walker::receive() {
  std::array sges = {any_sge(2 * kLongestPiece), any_sge(kGrh), any_sge(1), any_sge(1)};
  ibv_recv_wr second{kWalkId, nullptr, sges.data(), rarely() ? 4 : 2};
  ibv_recv_wr first{kWalkId, &second, sges.data(), 2};
  ibv_recv_wr* bad = nullptr;
  const int error = random_.below(4) == 0
                        ? ibv_post_srq_recv(any(srqs_, commons_.srq), &first, &bad)
                        : ibv_post_recv(any_qp(), &first, &bad);
  if (!note(error)) CHECK(bad == &first || bad == &second);
}

void Walker::count(ibv_wc_status status, ibv_wc_opcode opcode, uint64_t id) {
  CHECK_EQ(id, kWalkId);
  ++(status == IBV_WC_SUCCESS ? tally_->successes[opcode] : tally_->errors[status]);
}

void Walker::poll() {
  ibv_cq* cq = any(cqs_, commons_.cq);
  if (cq == commons_.cq || coin()) {
    std::array<ibv_wc, 8> entries{};
    const int taken = ibv_poll_cq(cq, entries.size(), entries.data());
    CHECK(taken >= 0);
    for (const ibv_wc& wc : std::span(entries).first(taken)) {
      CHECK_EQ(wc.status == IBV_WC_SUCCESS, wc.vendor_err == 0);
      count(wc.status, wc.opcode, wc.wr_id);
    }
    return;
  }
  auto* extended = reinterpret_cast<ibv_cq_ex*>(cq);
  ibv_poll_cq_attr attr{};
  if (ibv_start_poll(extended, &attr) != 0) return;
  do {
    count(extended->status, ibv_wc_read_opcode(extended), extended->wr_id);
  } while (ibv_next_poll(extended) == 0);
  ibv_end_poll(extended);
}

void Walker::take_events() {
  for (ibv_async_event event{}; uroce_get_async_event(commons_.context, &event) == 0;) {
    // The object may be another walker's, and lives only until the acknowledgement.
    if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED) CHECK(event.element.qp->srq != nullptr);
    uroce_ack_async_event(&event);
    ++tally_->events;
  }
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  if (uroce_get_cq_event(commons_.channel, &cq, &cq_context) != 0) return;
  CHECK(cq->channel == commons_.channel);
  uroce_ack_cq_events(cq, 1);
}

}  // namespace uroce::test
