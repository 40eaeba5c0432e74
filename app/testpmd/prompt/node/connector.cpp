#include "app/testpmd/prompt/node/connector.h"

#include <algorithm>

#include "app/testpmd/base/names.h"
#include "app/testpmd/base/polling.h"
#include "app/testpmd/prompt/node/node.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr int kResolveMilliseconds = 10'000;
constexpr int kBacklog = 64;

struct RegionOffer {
  std::array<char, 4> mark{'u', 'r', 'm', 'r'};
  Be64 address;
  Be32 rkey;
};

std::optional<RemoteRegion> offered_in(const std::string& data) {
  if (data.size() < sizeof(RegionOffer)) return std::nullopt;
  const auto offer = load<RegionOffer>(reinterpret_cast<const uint8_t*>(data.data()));
  if (offer.mark != RegionOffer{}.mark) return std::nullopt;
  return RemoteRegion{offer.address, offer.rkey};
}

rdma_conn_param parameters_of(const CmConnection& link) {
  constexpr uint32_t kNoQp = kMask24 - 1;
  const ConnectParameters& parameters = link.parameters;
  return {.private_data = parameters.private_data.data(),
          .private_data_len = static_cast<uint8_t>(parameters.private_data.size()),
          .responder_resources = parameters.reads,
          .initiator_depth = parameters.reads,
          .flow_control = 1,
          .retry_count = parameters.retry,
          .rnr_retry_count = parameters.rnr_retry,
          .srq = static_cast<uint8_t>(link.qp != nullptr && link.qp->srq),
          .qp_num = link.qp != nullptr ? link.qp->qp->qp_num : kNoQp};
}

}  // namespace

std::string offer_of(const Region& region) {
  const RegionOffer offer{.address = region.address, .rkey = region.mr->rkey};
  return {reinterpret_cast<const char*>(&offer), sizeof offer};
}

Connector::Connector(Node& node)
    : node_(node),
      cm_(node.verbs),
      channel_(cm_.check(cm_.create_channel(node.device.context()), "reach the connection manager"),
               cm_.destroy_channel) {
  make_non_blocking(channel_->fd);
}

std::unique_ptr<CmConnection> Connector::create_link() {
  auto link = std::make_unique<CmConnection>(CmConnection{{nullptr, cm_.destroy_id}});
  rdma_cm_id* id = nullptr;
  cm_.check(cm_.create_id(channel_.get(), &id, link.get(), RDMA_PS_TCP), "create a CM id");
  link->id.reset(id);
  return link;
}

std::unique_ptr<CmConnection> Connector::connect(const IpAddress& peer, uint16_t port,
                                                 QueuePair* qp, ConnectParameters parameters) {
  std::unique_ptr<CmConnection> link = create_link();
  link->qp = qp;
  link->parameters = std::move(parameters);
  if (qp != nullptr) link->id->qp_type = qp->qp->qp_type;
  const sockaddr_storage to = to_sockaddr(peer, port);
  cm_.check(cm_.resolve_addr(link->id.get(), nullptr, as_sockaddr(to), kResolveMilliseconds),
            text("reach ", peer));
  return link;
}

// The IPv6 wildcard takes IPv4 requests too.
void Connector::listen(uint16_t port) {
  if (listeners_.contains(port)) return;
  std::unique_ptr<CmConnection> link = create_link();
  link->port = port;
  const sockaddr_storage any = to_sockaddr({}, port);
  const std::string action = text("listen on port ", port);
  cm_.check(cm_.bind_addr(link->id.get(), as_sockaddr(any)), action);
  cm_.check(cm_.listen(link->id.get(), kBacklog), action);
  listeners_[port] = std::move(link);
}

void Connector::accept(const std::shared_ptr<QueuePair>& qp, uint16_t port,
                       ConnectParameters parameters) {
  listen(port);
  std::erase_if(acceptors_, [&](const Acceptor& old) { return old.qp.lock() == qp; });
  acceptors_.push_back({qp, port, std::move(parameters)});
  match();
}

void Connector::disconnect(QueuePair& qp) const {
  qp.modify({.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
  if (qp.link) cm_.disconnect(qp.link->id.get());
}

std::optional<Connector::SyncKind> Connector::answer_sync(SyncKind ours) {
  listen(kSyncPort);
  const auto request = std::ranges::find(requests_, kSyncPort, &CmConnection::port);
  if (request == requests_.end()) return std::nullopt;
  const auto theirs = static_cast<SyncKind>((*request)->peer_data[0]);
  if (theirs == SyncKind::kAfresh && ours != theirs) return theirs;
  last_sync_ = (*request)->peer_data;
  last_answer_ = ours;
  refuse_request(**request);
  requests_.erase(request);
  return theirs == ours ? std::optional(theirs) : std::nullopt;
}

void Connector::refuse_request(const CmConnection& request) const {
  cm_.reject(request.id.get(), &last_answer_, request.port == kSyncPort ? sizeof last_answer_ : 0);
}

void Connector::reset() {
  acceptors_.clear();
  std::erase_if(requests_, [](const auto& request) { return request->port != kSyncPort; });
  std::erase_if(listeners_, [](const auto& listener) { return listener.first != kSyncPort; });
}

bool Connector::step() {
  rdma_cm_event* taken = nullptr;
  if (!is_readable(channel_->fd) || cm_.get_event(channel_.get(), &taken) != 0) return false;
  const rdma_cm_event event = *taken;
  const rdma_conn_param& given = event.param.conn;
  std::string data;
  if (given.private_data != nullptr) {
    data.assign(static_cast<const char*>(given.private_data), given.private_data_len);
  }
  cm_.ack_event(taken);
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    take_request(event, std::move(data));
    return true;
  }
  CmConnection& link = *static_cast<CmConnection*>(event.id->context);
  link.status = event.status;
  if (event.event == RDMA_CM_EVENT_CONNECT_RESPONSE || event.event == RDMA_CM_EVENT_REJECTED)
    link.peer_data = std::move(data);
  advance(link, event.event);
  // A caller may give up before it is answered.
  std::erase_if(requests_, [](const auto& request) { return request->outcome.has_value(); });
  return true;
}

void Connector::take_request(const rdma_cm_event& event, std::string data) {
  auto request = std::make_unique<CmConnection>(
      CmConnection{.id = {event.id, cm_.destroy_id},
                   .peer_data = std::move(data),
                   .peer_reads = event.param.conn.initiator_depth,
                   .port = static_cast<const CmConnection*>(event.listen_id->context)->port});
  event.id->context = request.get();
  // A sync comes again if its answer was lost.
  if ((request->port == kSyncPort && request->peer_data == last_sync_) ||
      requests_.size() == kBacklog) {
    return refuse_request(*request);
  }
  requests_.push_back(std::move(request));
  match();
}

void Connector::match() {
  std::erase_if(acceptors_, [](const Acceptor& acceptor) { return acceptor.qp.expired(); });
  for (auto acceptor = acceptors_.begin(); acceptor != acceptors_.end(); ++acceptor) {
    const auto request = std::ranges::find(requests_, acceptor->port, &CmConnection::port);
    if (request == requests_.end()) continue;
    const std::shared_ptr<QueuePair> qp = acceptor->qp.lock();
    qp->link = std::move(*request);
    qp->link->qp = qp.get();
    qp->link->parameters = std::move(acceptor->parameters);
    qp->link->parameters.reads = std::min(qp->link->parameters.reads, qp->link->peer_reads);
    requests_.erase(request);
    acceptors_.erase(acceptor);
    return advance(*qp->link, RDMA_CM_EVENT_CONNECT_REQUEST);
  }
}

void Connector::advance(CmConnection& link, rdma_cm_event_type event) const {
  rdma_cm_id* id = link.id.get();
  const rdma_conn_param parameters = parameters_of(link);
  try {
    switch (event) {
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        return cm_.check(cm_.resolve_route(id, kResolveMilliseconds), "find a route");
      case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return cm_.check(cm_.connect(id, &parameters), "connect");
      case RDMA_CM_EVENT_CONNECT_REQUEST:
        move_qp(link);
        return cm_.check(cm_.accept(id, &parameters), "accept");
      case RDMA_CM_EVENT_CONNECT_RESPONSE:
        move_qp(link);
        cm_.check(cm_.establish(id), "establish the connection");
        event = RDMA_CM_EVENT_ESTABLISHED;
        break;
      case RDMA_CM_EVENT_DISCONNECTED:
        if (link.qp != nullptr) disconnect(*link.qp);
        break;
      case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        return;
      default:
        break;
    }
  } catch (const Error& error) {
    link.failure = error.what();
    event = RDMA_CM_EVENT_CONNECT_ERROR;
    refuse_request(link);
  }
  link.outcome = event;
  const bool failed = event != RDMA_CM_EVENT_ESTABLISHED && event != RDMA_CM_EVENT_DISCONNECTED;
  if (link.qp == nullptr || (failed && link.parameters.awaited)) return;
  Record record = event_record(kFirstCmEvent + event, link.qp);
  if (!link.failure.empty()) record.add_text("cause", link.failure);
  node_.note_event(record);
}

void Connector::move_qp(CmConnection& link) const {
  if (link.qp == nullptr) refuse(EPROTO, "another program listens on port ", kSyncPort);
  for (const ibv_qp_state state : {IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (state == IBV_QPS_RTS && link.qp->qp->qp_type == IBV_QPT_XRC_RECV) break;
    ibv_qp_attr attr{.qp_state = state};
    int mask = 0;
    cm_.check(cm_.init_qp_attr(link.id.get(), &attr, &mask), "learn the QP's attributes");
    attr.timeout = link.parameters.timeout;
    attr.retry_cnt = link.parameters.retry;
    attr.rnr_retry = link.parameters.rnr_retry;
    attr.min_rnr_timer = link.parameters.rnr_timer;
    attr.max_rd_atomic = std::min(attr.max_rd_atomic, link.parameters.reads);
    attr.max_dest_rd_atomic = std::min(attr.max_dest_rd_atomic, link.parameters.reads);
    link.qp->modify(attr, mask);
  }
  link.qp->remote = offered_in(link.peer_data);
}

}  // namespace uroce::testpmd::prompt
