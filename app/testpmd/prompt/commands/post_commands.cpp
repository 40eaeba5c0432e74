// Work requests and their completions.
#include <arpa/inet.h>

#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr uint64_t kMostAtOnce = 16384;
/// What later releases of rdma-core call IBV_WR_FLUSH.
constexpr auto kFlush = static_cast<ibv_wr_opcode>(14);

/// What a kind of request takes beside the options that all have.
enum Takes : uint16_t {
  kLocal = 1 << 0,
  kRemote = 1 << 1,
  kDatagram = 1 << 2,
  kImm = 1 << 3,
  kKey = 1 << 4,
  kWord = 1 << 5,
  kCompare = 1 << 6,
  kWindow = 1 << 7,
  kRange = 1 << 8,
};

struct Request {
  std::string_view name;
  ibv_wr_opcode opcode;
  unsigned takes;
  std::string_view help;
};

constexpr auto kRequests = std::to_array<Request>({
    {"post send", IBV_WR_SEND, kLocal | kDatagram, "SEND"},
    {"post send-imm", IBV_WR_SEND_WITH_IMM, kLocal | kDatagram | kImm, "SEND with immediate"},
    {"post send-inv", IBV_WR_SEND_WITH_INV, kLocal | kKey, "SEND with invalidate"},
    {"post write", IBV_WR_RDMA_WRITE, kLocal | kRemote, "RDMA WRITE"},
    {"post write-imm", IBV_WR_RDMA_WRITE_WITH_IMM, kLocal | kRemote | kImm,
     "RDMA WRITE with immediate"},
    {"post read", IBV_WR_RDMA_READ, kLocal | kRemote, "RDMA READ"},
    {"post fetch-add", IBV_WR_ATOMIC_FETCH_AND_ADD, kLocal | kRemote | kWord, "Atomic add"},
    {"post compare-swap", IBV_WR_ATOMIC_CMP_AND_SWP, kLocal | kRemote | kWord | kCompare,
     "Atomic compare and swap"},
    {"post atomic-write", IBV_WR_ATOMIC_WRITE, kRemote | kWord, "ATOMIC WRITE"},
    {"post flush", kFlush, kRemote | kRange, "FLUSH, for global visibility"},
    {"post bind", IBV_WR_BIND_MW, kLocal | kWindow, "Bind a window to part of a region"},
    {"post local-inv", IBV_WR_LOCAL_INV, kKey, "Invalidate a local key"},
});

Parameters local_options() {
  return {named("mr", "MR", "The local MR (the newest)"),
          number("offset", "The offset in the local MR (0)", UINT64_MAX),
          number("length", "Bytes (to the end of the MR; 8 for an atomic)", kLargestMessage),
          number("lkey", "Use this L_Key in place of the MR's")};
}

Parameters repeat_options() {
  return {number("id", "The wr_id (counts from 1 on each QP)", UINT64_MAX),
          number("count", "Post a list of N requests (1)", kMostAtOnce),
          number("stride", "Bytes between the offsets of those requests (0)")};
}

Parameters options_of(const Request& request) {
  const std::vector<std::pair<unsigned, Parameters>> groups{
      {kLocal, local_options()},
      {kRemote,
       {number("remote-offset", "The offset in the peer's MR (0)", UINT64_MAX),
        number("rkey", "Use this R_Key in place of that of the peer's MR"),
        number("address", "Use this address in place of that of the peer's MR", UINT64_MAX)}},
      {kDatagram,
       {to_option(), number("remote-qpn", "For UD, the destination QP", kMask24),
        number("qkey", "For UD, the Q_Key (this QP's)")}},
      {kImm, {number("imm", "The immediate (0)")}},
      {kKey, {number("invalidate", "The key to invalidate")}},
      {kWord, {number("operand", "The value to add, swap in or write (0)", UINT64_MAX)}},
      {kCompare, {number("compare", "The value to compare with (0)", UINT64_MAX)}},
      {kWindow,
       {named("mw", "MW", "The window"),
        listed(choice("access", kAccessRights, "A list of rights"))}},
      {kRange, {number("length", "Bytes (the whole region)")}},
  };
  Parameters options;
  for (const auto& [bit, group] : groups) {
    if ((request.takes & bit) != 0) options = options + group;
  }
  return options + repeat_options() +
         Parameters{number("srqn", "For XRC, the peer's SRQ", kMask24),
                    flag("inline", "Post the data inline"), flag("fence", "Wait for earlier READs"),
                    flag("solicited", "Set the solicited event bit"),
                    flag("unsignalled", "No completion on success")};
}

/// Of the call's request with this index. It is empty if there is no region.
ibv_sge local_sge(const Node& node, const Call& call, uint64_t index,
                  std::optional<uint64_t> length) {
  if (call.has("length")) length = call.number("length");
  const std::shared_ptr<Region> region = node.region(call.text("mr"));
  if (!region && length.value_or(0) == 0) return {};
  if (!region) refuse(ENOENT, "there is no region for the data: first give 'create mr NAME'");
  const uint64_t offset = call.number("offset") + index * call.number("stride");
  const size_t size = region->part(offset, length).size();
  if (size > kLargestMessage)
    refuse(EMSGSIZE, "the region is too long for one message: give a length");
  // Inline data is read by its pointer, and the rest by the region's own addresses.
  const uint64_t start = call.has("inline")
                             ? reinterpret_cast<uintptr_t>(region->memory.bytes().data())
                             : region->address;
  return {start + offset, static_cast<uint32_t>(size),
          static_cast<uint32_t>(call.number("lkey", region->mr->lkey))};
}

RemoteRegion remote_place(const QueuePair& pair, const Call& call, uint64_t index) {
  if (!pair.remote && !call.has("rkey")) {
    refuse(EINVAL, "qp ", quote(pair.name), " knows of no MR at its peer: give rkey and address");
  }
  const RemoteRegion known = pair.remote.value_or(RemoteRegion{});
  return {call.number("address", known.address) + call.number("remote-offset") +
              index * call.number("stride"),
          static_cast<uint32_t>(call.number("rkey", known.rkey))};
}

void address_datagram(Session& session, const Call& call, QueuePair& pair, ibv_send_wr& wr) {
  const IpAddress to = pair.peer && !call.has("to") ? *pair.peer : session.destination(call);
  const bool to_group = to.is_multicast();
  if (!to_group && !pair.peer && !call.has("remote-qpn")) refuse(EINVAL, "UD needs a remote-qpn");
  wr.wr.ud = {pair.path_to(to),
              static_cast<uint32_t>(call.number("remote-qpn", to_group ? kMask24 : pair.remote_qp)),
              static_cast<uint32_t>(call.number("qkey", pair.qkey))};
}

void describe_binding(const Node& node, const Call& call, ibv_send_wr& wr) {
  const std::shared_ptr<Region> region = node.region(call.text("mr"));
  if (!call.has("mw") || !region) refuse(EINVAL, "a binding needs an mw, and a region");
  const auto window = node.get<Window>(call.text("mw"));
  window->rkey = ibv_inc_rkey(window->rkey);
  const auto access =
      static_cast<unsigned>(call.bits("access", IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE));
  wr.bind_mw = {window->mw.get(),
                window->rkey,
                {region->mr.get(), wr.sg_list->addr, wr.sg_list->length, access}};
  wr.num_sge = 0;
}

void describe(Session& session, const Call& call, const Request& request, uint64_t index,
              ibv_send_wr& wr) {
  QueuePair& pair = *qp_of(session, call);
  const bool atomic = (request.takes & kWord) != 0;
  wr.opcode = request.opcode;
  wr.send_flags = (call.has("unsignalled") ? 0 : IBV_SEND_SIGNALED) |
                  (call.has("inline") ? IBV_SEND_INLINE : 0) |
                  (call.has("fence") ? IBV_SEND_FENCE : 0) |
                  (call.has("solicited") ? IBV_SEND_SOLICITED : 0);
  if ((request.takes & kLocal) != 0) {
    *wr.sg_list = local_sge(session.here(), call, index,
                            atomic ? std::optional(sizeof(uint64_t)) : std::nullopt);
    wr.num_sge = wr.sg_list->length == 0 ? 0 : 1;
  }
  wr.imm_data = call.has("invalidate") ? call.number("invalidate") : htonl(call.number("imm"));
  wr.qp_type.xrc.remote_srqn = call.number("srqn");
  if ((request.takes & kWindow) != 0) return describe_binding(session.here(), call, wr);
  if (pair.qp->qp_type == IBV_QPT_UD) return address_datagram(session, call, pair, wr);
  if ((request.takes & kRemote) == 0) return;
  const auto [address, rkey] = remote_place(pair, call, index);
  const uint64_t operand = call.number("operand");
  if (!atomic) {
    wr.wr.rdma = {address, rkey};
  } else if ((request.takes & kCompare) != 0) {
    wr.wr.atomic = {address, call.number("compare"), operand, rkey};
  } else {
    wr.wr.atomic = {address, operand, 0, rkey};
  }
}

int post_extended(const QueuePair& pair, const Call& call, std::span<const ibv_send_wr> list) {
  const bool flushes = list.front().opcode == kFlush;
  const uint64_t needed =
      flushes ? uint64_t{UROCE_QP_EX_WITH_FLUSH} : uint64_t{IBV_QP_EX_WITH_ATOMIC_WRITE};
  if ((pair.operations & needed) == 0) {
    refuse(EOPNOTSUPP, "qp ", quote(pair.name), " cannot ", call.command->name);
  }
  ibv_qp_ex* qp = pair.node.verbs.qp_to_qp_ex(pair.qp.get());
  ibv_wr_start(qp);
  for (const ibv_send_wr& wr : list) {
    qp->wr_id = wr.wr_id;
    qp->wr_flags = wr.send_flags;
    if (flushes) {
      uroce_wr_flush(qp, wr.wr.rdma.rkey, wr.wr.rdma.remote_addr, call.number("length"),
                     UROCE_FLUSH_GLOBAL, call.has("length") ? UROCE_FLUSH_RANGE : UROCE_FLUSH_MR);
    } else {
      ibv_wr_atomic_write(qp, wr.wr.atomic.rkey, wr.wr.atomic.remote_addr,
                          &wr.wr.atomic.compare_add);
    }
    if (call.has("srqn")) ibv_wr_set_xrc_srqn(qp, call.number("srqn"));
  }
  return ibv_wr_complete(qp);
}

/// A list of the call's requests, each with its id and room for one SGE.
template <class Wr>
struct List {
  List(const Call& call, uint64_t last_id)
      : requests(call.number("count", 1)), sges(requests.size()) {
    if (requests.empty()) refuse(EINVAL, "count: give 1 or more");
    for (size_t i = 0; i < requests.size(); ++i) {
      requests[i].wr_id = call.number("id", last_id + 1) + i;
      requests[i].sg_list = &sges[i];
      if (i > 0) requests[i - 1].next = &requests[i];
    }
  }

  /// Those before the `bad` one are posted, and have used up their ids.
  void conclude(const Provider& verbs, int error, const Wr* bad, std::string_view action,
                uint64_t& last_id) const {
    size_t posted = requests.size();
    if (error != 0) posted = bad == nullptr ? 0 : bad - requests.data();
    if (posted != 0) last_id = requests[posted - 1].wr_id;
    verbs.check(error, text(action, posted == 0 ? "" : text(" after the first ", posted)));
  }

  std::vector<Wr> requests;
  std::vector<ibv_sge> sges;
};

void post_request(Session& session, const Call& call) {
  const Request& request = *std::ranges::find(kRequests, call.command->name, &Request::name);
  const auto pair = qp_of(session, call);
  if (!pair->send_cq) refuse(EINVAL, "qp ", quote(pair->name), " has no send queue");
  List<ibv_send_wr> list(call, pair->last_id);
  for (size_t i = 0; i < list.requests.size(); ++i)
    describe(session, call, request, i, list.requests[i]);
  ibv_send_wr* bad = nullptr;
  const bool extended = request.opcode == kFlush || request.opcode == IBV_WR_ATOMIC_WRITE;
  const int error = extended ? post_extended(*pair, call, list.requests)
                             : ibv_post_send(pair->qp.get(), list.requests.data(), &bad);
  list.conclude(session.here().verbs, error, bad, request.name, pair->last_id);
}

void post_recv(Session& session, const Call& call) {
  const Node& node = session.here();
  const std::shared_ptr<Object> queue = node.find(call.text("queue"), {});
  auto* shared = dynamic_cast<SharedQueue*>(queue.get());
  const auto pair = shared != nullptr ? nullptr : node.get<QueuePair>(queue->name);
  uint64_t& last_id = pair ? pair->last_id : shared->last_id;
  List<ibv_recv_wr> list(call, last_id);
  for (size_t i = 0; i < list.requests.size(); ++i) {
    list.sges[i] = local_sge(node, call, i, std::nullopt);
    list.requests[i].num_sge = list.sges[i].length == 0 ? 0 : 1;
  }
  ibv_recv_wr* bad = nullptr;
  const int error = pair ? ibv_post_recv(pair->qp.get(), list.requests.data(), &bad)
                         : ibv_post_srq_recv(shared->srq.get(), list.requests.data(), &bad);
  list.conclude(node.verbs, error, bad, "post a receive", last_id);
}

/// The next of a CQ, or of a QP's CQs.
std::optional<Record> take_completion(Session& session, const Call& call, Interval timeout) {
  const Node& node = session.here();
  const std::string name = call.text("queue");
  const auto pair = std::dynamic_pointer_cast<QueuePair>(node.find(name, {}));
  const auto first = pair ? pair->send_cq : node.get<CompletionQueue>(name);
  if (!first) refuse(EINVAL, "qp ", quote(name), " has no CQ: poll that of the SRQ");
  std::optional<Record> completion;
  const auto came = [&] {
    completion = first->poll();
    if (!completion && pair && pair->receive_cq != first) completion = pair->receive_cq->poll();
    return completion.has_value();
  };
  if (session.wait_until(came, timeout)) session.remember("completion", *completion);
  return completion;
}

void poll_queue(Session& session, const Call& call) {
  std::optional<Record> completion = take_completion(session, call, call.time("within"));
  if (!completion) session.print("no completion\n");
  for (; completion; completion = take_completion(session, call, {})) {
    session.print(completion->as_line() + "\n");
  }
}

void expect_completion(Session& session, const Call& call) {
  if (call.number("count", 1) == 0) refuse(EINVAL, "count: give 1 or more, or use 'expect no'");
  for (uint64_t left = call.number("count", 1); left > 0; --left) {
    const std::optional<Record> completion = take_completion(session, call, session.timeout(call));
    if (!completion) fail_expectation(call, "no completion came");
    const bool failed = !call.has("status") && completion->at("status").number != IBV_WC_SUCCESS;
    const std::string mismatch = failed ? "it failed" : call.mismatch(*completion);
    if (!mismatch.empty()) fail_expectation(call, text(mismatch, "\n  ", completion->as_line()));
  }
}

void expect_no_completion(Session& session, const Call& call) {
  if (const auto completion = take_completion(session, call, quiet_time(call))) {
    fail_expectation(call, "this completion came: " + completion->as_line());
  }
}

}  // namespace

Commands post_commands() {
  const Parameter queue = named("queue", "QP|CQ");
  const Parameters fields = CompletionQueue::completion_conditions();
  Commands commands;
  for (const Request& request : kRequests) {
    commands.emplace_back(text(request.name), Parameters{qp_operand()}, options_of(request),
                          text(request.help), post_request);
  }
  const Commands others{
      Command("post recv", {named("queue", "QP|SRQ")}, local_options() + repeat_options(),
              "Post a receive", post_recv),
      Command("poll", {queue}, {value("within", Kind::kTime, "How long to wait for the first (0)")},
              "Show and consume the completions", poll_queue),
      Command("expect completion", {queue},
              fields + Parameters{number("count", "Expect N that all match (1)"), within_option()},
              "Wait for the next completion, which must match", expect_completion),
      Command("expect no completion", {queue}, {for_option()}, "Fail if a completion comes",
              expect_no_completion),
  };
  commands.insert(commands.end(), others.begin(), others.end());
  return commands;
}

}  // namespace uroce::testpmd::prompt
