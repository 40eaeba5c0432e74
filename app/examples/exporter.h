// The forwarder's side of the record stream. It connects to a collector through the connection
// manager, and again whenever that connection breaks. No call here waits.
#pragma once

#include <fcntl.h>
#include <rte_cycles.h>

#include <array>
#include <cstdint>
#include <utility>

#include "records.h"

class Exporter {
 public:
  Exporter(ibv_pd* pd, const char* collector)
      : pd_(pd),
        cq_(uroce_create_cq(pd->context, STREAM_SLOTS, nullptr, nullptr, 0)),
        region_(uroce_reg_mr(pd, slots_.data(), sizeof slots_, 0)),
        channel_(uroce_cm_create_event_channel(pd->context)) {
    check(cq_ != nullptr && region_ != nullptr && channel_ != nullptr);
    fcntl(channel_->fd, F_SETFL, O_NONBLOCK);
    if (inet_pton(AF_INET, collector, &collector_.sin_addr) != 1) {
      errx(2, "the collector is not an IPv4 address");
    }
  }

  /// Returns false if every slot is waiting for the collector.
  bool add(const flow_record& record) {
    if (is_full()) return false;
    Slot& slot = slots_[sealed_ % STREAM_SLOTS];
    slot[filled_++] = record;
    if (filled_ == slot.size()) seal();
    return true;
  }

  /// Sends the records that were added, without waiting for their slot to fill.
  void flush() {
    if (filled_ != 0) seal();
  }

  /// Ends the stream with an empty message. Returns false if there is no slot for it yet.
  bool finish() {
    flush();
    if (is_full()) return false;
    seal();
    return true;
  }

  /// Runs the protocol, and returns whether the collector has yet to acknowledge a message.
  bool poll() {
    if (const uint64_t now = rte_get_timer_cycles(); now >= next_check_) {
      next_check_ = now + rte_get_timer_hz() / 1000;
      if (id_ == nullptr) resolve();
      take_event();
    }
    while (is_connected_ && posted_ != sealed_) post(posted_++);
    for (ibv_wc wc; ibv_poll_cq(cq_, 1, &wc) == 1; ++completed_) {
      if (wc.status == IBV_WC_SUCCESS) continue;
      start_over(uroce_vendor_err_str(wc.vendor_err));
      break;
    }
    return completed_ != sealed_;
  }

 private:
  using Slot = std::array<flow_record, STREAM_SLOT_SIZE / sizeof(flow_record)>;

  // Both are exponents of 4.096 us. Eight ACK timeouts, half a second, break a connection.
  static constexpr uint8_t kAckTimeout = 14;
  static constexpr uint8_t kConnectTimeout = 15;
  static constexpr int kResolveTimeoutMs = 200;

  [[nodiscard]] bool is_full() const { return sealed_ - completed_ == STREAM_SLOTS; }

  void seal() {
    sizes_[sealed_++ % STREAM_SLOTS] = std::exchange(filled_, 0) * sizeof(flow_record);
  }

  void post(uint32_t message) {
    const uint64_t offset = message % STREAM_SLOTS * STREAM_SLOT_SIZE;
    ibv_sge sge{reinterpret_cast<uintptr_t>(slots_.data()) + offset, sizes_[message % STREAM_SLOTS],
                region_->lkey};
    ibv_send_wr request{.sg_list = &sge,
                        .num_sge = 1,
                        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                        .send_flags = IBV_SEND_SIGNALED,
                        .imm_data = htonl(message),
                        .wr = {.rdma = {offset, STREAM_KEY}}};
    ibv_send_wr* bad = nullptr;
    check(ibv_post_send(id_->qp, &request, &bad) == 0);
  }

  void resolve() {
    check(uroce_cm_create_id(channel_, &id_, nullptr, RDMA_PS_TCP) == 0);
    uroce_cm_set_option(id_, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &kAckTimeout, 1);
    uroce_cm_set_option(id_, RDMA_OPTION_ID, UROCE_CM_OPTION_RESPONSE_TIMEOUT, &kConnectTimeout, 1);
    auto* address = reinterpret_cast<sockaddr*>(&collector_);
    if (uroce_cm_resolve_addr(id_, nullptr, address, kResolveTimeoutMs) != 0) {
      start_over(uroce_last_error());
    }
  }

  bool connect() {
    ibv_qp_init_attr shape{.send_cq = cq_,
                           .recv_cq = cq_,
                           .cap = {.max_send_wr = STREAM_SLOTS, .max_send_sge = 1},
                           .qp_type = IBV_QPT_RC};
    return uroce_cm_create_qp(id_, pd_, &shape) == 0 && uroce_cm_connect(id_, nullptr) == 0;
  }

  void take_event() {
    rdma_cm_event* event = nullptr;
    if (uroce_cm_get_event(channel_, &event) != 0) return;
    const rdma_cm_event_type type = event->event;
    uroce_cm_ack_event(event);
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
      if (uroce_cm_resolve_route(id_, kResolveTimeoutMs) != 0) start_over(uroce_last_error());
    } else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
      if (!connect()) start_over(uroce_last_error());
    } else if (type == RDMA_CM_EVENT_ESTABLISHED) {
      is_connected_ = true;
      warnx("connected to the collector");
    } else {
      start_over(uroce_cm_event_str(type));
    }
  }

  // The messages that were not acknowledged go again on the next connection.
  void start_over(const char* reason) {
    if (std::exchange(is_connected_, false)) warnx("lost the collector: %s", reason);
    if (id_->qp != nullptr) uroce_cm_destroy_qp(id_);
    uroce_cm_destroy_id(std::exchange(id_, nullptr));
    for (ibv_wc wc; ibv_poll_cq(cq_, 1, &wc) == 1;) continue;
    posted_ = completed_;
    next_check_ = rte_get_timer_cycles() + rte_get_timer_hz() / 10;
  }

  std::array<Slot, STREAM_SLOTS> slots_{};
  std::array<uint32_t, STREAM_SLOTS> sizes_{};
  ibv_pd* pd_;
  ibv_cq* cq_;
  ibv_mr* region_;
  rdma_event_channel* channel_;
  sockaddr_in collector_{.sin_family = AF_INET, .sin_port = htons(COLLECTOR_PORT)};
  rdma_cm_id* id_ = nullptr;
  bool is_connected_ = false;
  uint64_t next_check_ = 0;
  /// Records in the slot that is being filled.
  uint32_t filled_ = 0;
  // Counts of messages.
  uint32_t sealed_ = 0;
  uint32_t posted_ = 0;
  uint32_t completed_ = 0;
};
