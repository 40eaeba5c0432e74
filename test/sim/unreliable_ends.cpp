#include "test/sim/unreliable_ends.h"

#include <algorithm>

#include "roce/wire/headers.h"
#include "roce/wire/inet.h"

namespace uroce::sim {
namespace {

uint32_t longest_message(const Scenario& scenario, ibv_qp_type type) {
  return type == IBV_QPT_UD ? scenario.mtu_bytes() : scenario.longest_message;
}

}  // namespace

uint32_t StreamReceiver::header_size() const {
  return config.type == IBV_QPT_UD ? wire::kGrhSize : 0;
}

void StreamReceiver::refill() {
  if (!deaf)
    inboxes().front()->request_all(header_size() + longest_message(run.scenario, config.type));
}

bool StreamReceiver::ready() const {
  return deaf || stream_.messages.size() - next_ < inboxes().front()->posted();
}

void StreamReceiver::settle() {
  require(deaf || !run.lossless() || next_ == stream_.messages.size(), describe(), ": message ",
          next_, " never arrived, though the network lost nothing");
  next_ = stream_.messages.size();
}

void StreamReceiver::check_datagram(const ibv_wc& wc, Bytes received) const {
  const auto v4 = uroce::load<wire::Ipv4>(&received[wire::kGrhSize - sizeof(wire::Ipv4)]);
  const auto v6 = uroce::load<wire::Ipv6>(received.data());
  const bool is_v4 = stream_.source.is_v4();
  require((wc.wc_flags & IBV_WC_GRH) != 0, "QP ", number, ": a datagram lacks IBV_WC_GRH");
  require(wc.src_qp == stream_.source_qp, "QP ", number, ": a datagram has src_qp ", wc.src_qp);
  require((is_v4 ? IpAddress::from_v4(v4.source) : v6.source) == stream_.source, "QP ", number,
          ": a datagram has the wrong source address");
  require((is_v4 ? IpAddress::from_v4(v4.destination) : v6.destination) == stream_.destination,
          "QP ", number, ": a datagram has the wrong destination address");
}

void StreamReceiver::receive(const ibv_wc& wc, const Inbox& /*inbox*/, const Scatter& memory) {
  require(!deaf, "QP ", number, " should receive nothing, and got ", test::describe(wc));
  require(wc.status == IBV_WC_SUCCESS, "QP ", number, ": the scenario does not explain receive ",
          test::describe(wc));
  const Data received = memory.contents();
  const bool any_order = !run.lossless() && run.scenario.disorderly();
  const std::vector<Message>& messages = stream_.messages;
  size_t found = any_order ? 0 : next_;
  while (found < messages.size() && !messages[found].matches(wc, received, header_size())) ++found;
  require(found < messages.size(), "QP ", number, ": ", wc.byte_len,
          " bytes arrived that match no message");
  require(found == next_ || !run.lossless(), "QP ", number, ": message ", found,
          " arrived in place of ", next_);
  run.count(config.type == IBV_QPT_UD ? "UD message received" : "UC message received");
  messages[found].written.keep();
  next_ = std::max(next_, found + 1);

  // The rest of a UC receive may hold part of a message that was abandoned.
  if (config.type != IBV_QPT_UD) return;
  check_datagram(wc, received);
  memory.set_open(false);
  for (const Promise& promise : memory.promise(Bytes(received).first(wc.byte_len))) promise.keep();
}

StreamSender::StreamSender(Run& its_run, Node& its_node, const test::QpConfig& settings,
                           Stream& stream, Node& receiver)
    : Endpoint(its_run, its_node, settings), stream_(stream), receiver_(receiver) {
  if (config.type == IBV_QPT_UD) route_ = node.host.create_ah(stream.destination, config.gid);
}

void StreamSender::receive(const ibv_wc& /*wc*/, const Inbox& /*inbox*/,
                           const Scatter& /*memory*/) {
  require(false, "QP ", number, " completed a receive, and has none");
}

Work StreamSender::begin(ibv_wr_opcode opcode, uint32_t length) {
  Work work = new_work(opcode, length);
  work.request.ah = route_;
  work.request.qp_num = stream_.destination_qp;
  // With the top bit set, the sender's own Q_Key goes out.
  if (run.dice.one_in(4)) work.request.qkey = 0x80000000;
  return work;
}

// The wrong Q_Key keeps a datagram from arriving.
Work StreamSender::marker() {
  Work work = begin(config.type == IBV_QPT_UD ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, 0);
  work.request.qkey = test::kQkey + 1;
  return work;
}

Work StreamSender::draw_request() {
  Dice& dice = run.dice;
  const bool writes = config.type == IBV_QPT_UC && dice.one_in(2);
  const ibv_wr_opcode opcode = writes ? dice.pick({IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM})
                                      : dice.pick({IBV_WR_SEND, IBV_WR_SEND_WITH_IMM});
  Work work =
      begin(opcode, run.scenario.draw_length(dice, longest_message(run.scenario, config.type)));
  Data data = load(work);
  Promise written;
  if (writes) {
    work.target = receiver_.memory.target(work.length);
    work.request.remote = work.target->remote(0);
    if (has_bad_request_) return work;
    written = writes_.emplace_back(Promise{work.target, work.target->promise(0, data)});
    data.clear();
  }
  if (!has_bad_request_ && opcode != IBV_WR_RDMA_WRITE) {
    stream_.messages.emplace_back(work, std::move(data), written);
  }
  return work;
}

bool StreamSender::post_some(uint32_t& budget, const std::function<bool()>& ready) {
  const auto can_post = [&] { return budget > 0 && has_room() && ready(); };
  if (!can_post()) return false;
  for (uint32_t batch = run.dice.pick({0, 1, 2, 5, 32}); batch > 0 && can_post(); --batch) {
    submit(draw_request());
    --budget;
  }
  ring();
  if (budget == 0) signal_the_end();
  return true;
}

void StreamSender::post_bad_request() {
  if (has_bad_request_ || !has_room()) return;
  run.count("mishap: bad local key");
  Work work = begin(IBV_WR_SEND, run.dice.between(1, run.scenario.mtu_bytes()));
  work.local.blocks = {node.memory.block({work.length})};
  work.local.blocks.front()->revoke();
  work.expected_error = IBV_WC_LOC_PROT_ERR;
  has_bad_request_ = true;
  submit(std::move(work));
  ring();
  signal_the_end();
}

void StreamSender::revoke_target() {
  if (writes_.empty() || run.lossless()) return;
  run.count("mishap: UC target revoked");
  writes_.back().block->revoke();
}

bool StreamSender::leave_sqe() {
  if (!failed() || !drained()) return false;
  require(test::state_of(qp) == IBV_QPS_SQE, describe(), " is not in SQE after a send error");
  run.count("SQE left");
  test::move_to(qp, IBV_QPS_RTS);
  has_bad_request_ = false;
  forgive();
  return true;
}

void StreamSender::settle() {
  if (run.lossless()) std::ranges::for_each(writes_, &Promise::keep);
  writes_.clear();
}

}  // namespace uroce::sim
