#include "roce/cm/manager.h"

#include "roce/base/error.h"
#include "roce/cm/admission.h"
#include "roce/cm/connection.h"
#include "roce/wire/inet.h"

namespace uroce::cm {
namespace {

/// Some messages carry no local communication id: a request, and a REJ that withdraws one. This
/// gives the name of the request, by which their exchange is found.
std::optional<PeerName> request_name(const Message& message, const Path& path) {
  if (const auto* req = std::get_if<Req>(&message.body)) {
    return PeerName::of_request(path.remote, req->guid, req->sender);
  }
  if (const auto* lookup = std::get_if<SidrReq>(&message.body)) {
    return PeerName::of_lookup(path.remote, lookup->sender);
  }
  // A peer that gives up before our REP does not know our id, and sends its GUID instead.
  const auto* rej = std::get_if<Rej>(&message.body);
  if (rej != nullptr && rej->receiver == CommId{} && rej->reason == RejectReason::timeout) {
    return PeerName::of_request(path.remote, rej->info, rej->sender);
  }
  return {};
}

}  // namespace

Manager::Manager(roce::ManagementSender& sender, wire::Network& network, Registry& registry,
                 uint64_t secret)
    : host_{.sender = sender,
            .network = network,
            .registry = registry,
            .exchanges = exchanges_,
            .timers = Timers([this](Time deadline) { set_deadline(deadline); }),
            .psn_order = Permutation(24, secret)},
      deferred_(secret) {}

Manager::~Manager() {
  for (const auto& [handle, id] : ids_) host_.registry.unbind(handle);
  exchanges_.clear();
}

Id& Manager::create_id(Channel& channel, PortSpace space, ibv_qp_type qp_type) {
  IdHandle handle{};
  while (handle == IdHandle{} || ids_.contains(handle)) handle = IdHandle{++last_handle_};
  auto id = std::make_unique<Id>(host_, handle, channel, space, qp_type);
  Id& added = *ids_.emplace(handle, std::move(id)).first->second;
  update_burst();
  return added;
}

// When both ends disconnect at once, each id has a DREQ and a DREP in the queue. Destroying a
// listener rejects its deferred requests.
void Manager::update_burst() { allow_burst(2 * ids_.size() + deferred_.size()); }

Id& Manager::id(IdHandle handle) const {
  const auto found = ids_.find(handle);
  if (found == ids_.end()) refuse(ENOENT, "there is no CM id ", handle);
  return *found->second;
}

uint32_t Manager::destroy_id(Id& id, Time now) {
  const auto destroy = [this, now](Id& destroyed) {
    destroyed.close(now);
    ids_.erase(destroyed.handle());
  };
  while (!id.waiting_.empty()) destroy(*ids_.at(*id.waiting_.begin()));
  const uint32_t reported = id.events_reported_;
  const IdHandle handle = id.handle();
  destroy(id);
  while (admit_deferred(handle, now)) continue;
  return reported;
}

void Manager::destroy_all_ids(Time now) {
  while (!ids_.empty()) destroy_id(*ids_.begin()->second, now);
}

uint32_t Manager::migrate_id(Id& id, Channel& channel) {
  id.move_to(channel);
  for (const IdHandle request : id.waiting_) ids_.at(request)->move_to(channel);
  return id.events_reported_;
}

std::optional<Event> Manager::get_event(Channel& channel, Time now) {
  std::optional<Event> event = channel.pop();
  if (!event) return {};
  ids_.at(event->id)->count_reported(*event);
  if (event->type == EventType::connect_request) {
    const Id& listener = *ids_.at(event->listener);
    while (!listener.is_backlog_full() && admit_deferred(listener.handle(), now)) continue;
  }
  return event;
}

bool Manager::has_unconfirmed_messages(Time since) const {
  return host_.last_final_message > since || exchanges_.any_awaits_answer();
}

Counters Manager::counters() const {
  Counters counters = host_.counters;
  counters.ids = ids_.size();
  counters.connections = exchanges_.size();
  return counters;
}

void Manager::drop_on_failure(auto&& work) noexcept {
  try {
    work();
  } catch (...) {
    ++host_.counters.drop_no_resources;
  }
}

void Manager::receive(const roce::ManagementDatagram& datagram, Time now) {
  ++host_.counters.received;
  const std::optional<Message> message = decode(datagram.mad);
  std::optional<Path> path = host_.path(datagram.local, datagram.remote);
  if (!message) {
    ++host_.counters.drop_unsupported;
  } else if (!path || path->remote.is_multicast() || path->remote.is_unspecified()) {
    ++host_.counters.drop_wrong_address;
  } else {
    path->traffic_class = datagram.traffic_class & ~wire::kEcnMask;
    drop_on_failure([&] { dispatch(*message, *path, now); });
  }
}

void Manager::dispatch(const Message& message, const Path& path, Time now) {
  const std::optional<PeerName> request = request_name(message, path);
  const std::optional<CommId> receiver =
      request ? host_.registry.holder(*request) : message.receiver();
  const bool is_withdrawal = request && std::holds_alternative<Rej>(message.body);
  if (is_withdrawal && deferred_.erase(*request)) return;
  Exchange* exchange = receiver ? exchanges_.find(*receiver) : nullptr;
  if (exchange != nullptr) exchange->reserve_events();
  if (request && !is_withdrawal && !receiver) {
    admit(message, path, now);
  } else if (exchange != nullptr && exchange->path().remote != path.remote) {
    ++host_.counters.drop_wrong_address;
  } else if (exchange != nullptr && exchange->receive(message, now)) {
    exchanges_.collect(*exchange);
  } else {
    answer_unknown_id(message, path);
  }
}

void Manager::answer_unknown_id(const Message& message, const Path& path) {
  ++host_.counters.drop_unknown_id;
  // The peer retransmits a DREQ or REP until it is answered, so answer those even with no exchange.
  if (const auto* dreq = std::get_if<Dreq>(&message.body)) {
    host_.send(path, encode({message.transaction, Drep{dreq->receiver, dreq->sender}}));
  } else if (const auto* rep = std::get_if<Rep>(&message.body)) {
    const Rej rej{rep->receiver, rep->sender, Subject::reply, RejectReason::bad_comm_id};
    host_.send(path, encode({message.transaction, rej}));
  }
}

void Manager::admit(const Message& message, const Path& path, Time now) {
  const std::optional<Admission> admission = check_request(host_, message, path, now);
  if (!admission) return;
  Id& listener = *ids_.at(admission->listener);
  if (listener.options().own_type_only && admission->qp_type != listener.qp_type()) {
    return reject_request(host_, message, path, RejectReason::application);
  }
  if (listener.is_backlog_full()) return defer(listener, message, path);
  Id& id = create_id(*listener.channel_, listener.space(), admission->qp_type);
  try {
    id.adopt(listener, admission->service, admission->path);
    id.take_request(message);
  } catch (...) {
    destroy_id(id, now);
    throw;
  }
}

void Manager::defer(const Id& listener, const Message& request, const Path& path) {
  const PeerName name = request_name(request, path).value_or(PeerName{});
  // A listener that has never fetched a request may never do so, and gets less memory.
  const size_t limit = listener.events_reported_ != 0 ? DeferredRequests::kMost
                                                      : DeferredRequests::kMostForUnusedListener;
  if (deferred_.size() >= limit) {
    // No REJ, as in Linux: the peer repeats its request, and by then there may be room.
    ++host_.counters.drop_backlog;
  } else if (!deferred_.push(listener.handle(), {name, request, path})) {
    ++host_.counters.duplicate;
  }
  update_burst();
}

bool Manager::admit_deferred(IdHandle listener, Time now) {
  const std::optional<DeferredRequests::Request> request = deferred_.pop(listener);
  if (request) drop_on_failure([&] { dispatch(request->message, request->path, now); });
  return request.has_value();
}

void Manager::unreachable(const roce::ManagementDatagram& datagram, Time now) {
  ++host_.counters.unreachable;
  const std::optional<Message> message = decode(datagram.mad);
  Exchange* exchange = message ? exchanges_.find(message->sender()) : nullptr;
  if (exchange == nullptr) return;
  drop_on_failure([&] { exchange->undeliverable(datagram.mad, now); });
  exchanges_.collect(*exchange);
}

void Manager::communication_established(QpNumber qp, Time now) {
  const auto found = host_.awaiting_rtu.find(qp);
  if (found == host_.awaiting_rtu.end()) return;
  if (auto* connection = dynamic_cast<Connection*>(exchanges_.find(found->second))) {
    drop_on_failure([&] {
      connection->reserve_events();
      connection->establish_by_data(now);
    });
  }
}

void Manager::run_timers(Time now) {
  while (const std::optional<Timers::Owner> owner = host_.timers.first_due(now)) {
    if (const auto* handle = std::get_if<IdHandle>(&*owner)) {
      drop_on_failure([&] { ids_.at(*handle)->continue_resolving(now); });
    } else {
      Exchange& exchange = *exchanges_.find(std::get<CommId>(*owner));
      drop_on_failure([&] { exchange.expire(now); });
      exchanges_.collect(exchange);
    }
  }
}

}  // namespace uroce::cm
