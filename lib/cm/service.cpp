#include "lib/cm/service.h"

#include <algorithm>

#include "lib/base/boundary.h"
#include "lib/device/event_wait.h"
#include "pmd/sharing.h"
#include "roce/cm/local_registry.h"

namespace uroce::lib {
namespace {

std::unique_ptr<cm::Registry> registry_for(Device& device) {
  if (auto* sharing = device.sharing()) {
    return sharing->cm_registry(device.new_secret());
  }
  auto comm_ids = std::make_unique<roce::LocalLedger>(
      Permutation(cm::kCommIdBits, device.new_secret()), [&device] { return device.now(); });
  return std::make_unique<cm::LocalRegistry>(std::move(comm_ids), device.new_secret());
}

}  // namespace

CmService::CmService(Device& device)
    : device_(device),
      registry_(registry_for(device)),
      manager_(device.engine().management(), device.port().network(), *registry_,
               device.new_secret()) {
  device.engine().management().set_agent(&manager_);
}

CmService& CmService::of(ibv_context* context) {
  return static_cast<CmService&>(*Device::of(&required(context, "context")).connection_manager);
}

CmChannel& CmService::create_channel(ibv_context* context) {
  auto channel = std::make_unique<CmChannel>(*this, context);
  const CmChannel* key = channel.get();
  return *channels_.emplace(key, std::move(channel)).first->second;
}

void CmService::destroy_channel(CmChannel& channel) {
  const auto uses_it = [&](const auto& entry) { return entry.second->channel == &channel; };
  if (std::ranges::any_of(endpoints_, uses_it)) {
    refuse(EBUSY, "the event channel still has ids: destroy or migrate them first");
  }
  channels_.erase(&channel);
}

CmEndpoint& CmService::create_endpoint(CmChannel& channel, void* context, rdma_port_space space) {
  const auto owner = device_.lock();
  cm::Id& id = manager_.create_id(channel, static_cast<cm::PortSpace>(space),
                                  space == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC);
  try {
    return *endpoints_.emplace(id.handle(), make_endpoint(id, channel, context)).first->second;
  } catch (const std::bad_alloc&) {
    manager_.destroy_id(id, now());
    throw;
  }
}

std::shared_ptr<CmEndpoint> CmService::make_endpoint(const cm::Id& id, CmChannel& channel,
                                                     void* context) {
  const rdma_cm_id fields{.verbs = channel.context(),
                          .channel = &channel,
                          .context = context,
                          .ps = static_cast<rdma_port_space>(id.space()),
                          .port_num = cm::kPortNumber,
                          .qp_type = id.qp_type()};
  return std::make_shared<CmEndpoint>(*this, id.handle(), fields);
}

void CmService::destroy_endpoint(CmEndpoint& endpoint) {
  endpoint.detach_all();
  manager_.destroy_id(lock(endpoint.handle()).id, now());
  endpoints_.erase(endpoint.handle());
}

void CmService::migrate(CmEndpoint& endpoint, CmChannel& channel) {
  if (channel.context() != endpoint.verbs) refuse(EINVAL, "the channel belongs to another device");
  manager_.migrate_id(lock(endpoint.handle()).id, channel);
  endpoint.channel = &channel;
}

std::unique_ptr<CmEvent> CmService::get_event(CmChannel& channel) {
  for (;;) {
    const int error =
        wait_for_event(device_, channel.descriptor(), [&] { return !channel.empty(); });
    if (error != 0) {
      note_error(error, error == EAGAIN ? "no event is waiting" : "a signal came");
      return nullptr;
    }
    const auto serialised = serialise();
    if (std::unique_ptr<CmEvent> event = take_event(channel)) return event;
  }
}

std::unique_ptr<CmEvent> CmService::take_event(CmChannel& channel) {
  auto owner = device_.lock();
  // Allocate everything before taking the event, so that it is not lost if memory is short.
  const cm::Event* next = channel.front();
  if (next == nullptr) return nullptr;
  const bool is_request = next->type == cm::EventType::connect_request;
  const auto listener = is_request ? endpoints_.at(next->listener) : nullptr;
  const auto endpoint = is_request
                            ? make_endpoint(manager_.id(next->id), channel, listener->context)
                            : endpoints_.at(next->id);
  auto user_event = std::make_unique<CmEvent>(*next, endpoint, listener);
  if (is_request) endpoints_.emplace(next->id, endpoint);
  const std::optional<cm::Event> event = manager_.get_event(channel, now());
  owner.unlock();

  if (!event || !endpoint->handle_event(*event, *user_event)) return nullptr;
  // Sends the RTU, or the IGMP or MLD report, that handling the event may have queued.
  device_.poll();
  return user_event;
}

void CmService::append_counters(std::vector<pmd::NamedCount>& counts) const {
  manager_.counters().for_each(
      [&counts](const char* name, uint64_t value) { counts.push_back({name, value}); });
}

}  // namespace uroce::lib
