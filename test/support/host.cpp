#include "test/support/host.h"

#include <fcntl.h>

#include "lib/device/open.h"
#include "test/support/queue_pair.h"
#include "test/support/world.h"

namespace uroce::test {
namespace {

ibv_context* open(World& world, Station& station, const HostConfig& config) {
  uroce_device_attr attr = config.device;
  attr.size = sizeof attr;
  return lib::open_device(
      config.make_port != nullptr ? config.make_port(station, world) : station.port(), &attr);
}

template <class Object>
uint64_t find_counter(int (*query)(Object*, uroce_counter*, size_t), Object* object,
                      std::string_view name, Where where) {
  std::vector<uroce_counter> counters(std::max(0, query(object, nullptr, 0)));
  query(object, counters.data(), counters.size());
  for (const uroce_counter& counter : counters) {
    if (counter.name == name) return counter.value;
  }
  where.fail("there is no counter named ", name);
}

}  // namespace

Host::Host(World& its_world, Station& its_station, const HostConfig& config)
    : device_(open(its_world, its_station, config)),
      world(its_world),
      station(its_station),
      context(device_.get()),
      pd(must(uroce_alloc_pd(context))),
      cq(create_cq(config.cq_entries)),
      buffer(add_buffer(config.buffer_size)) {
  CHECK_EQ(fcntl(context->async_fd, F_SETFL, O_NONBLOCK), 0);
}

void Host::close() {
  device_.reset();
  context = nullptr;
}

Buffer& Host::add_buffer(size_t size, int access, ibv_pd* in) {
  Buffer& added = buffers_.emplace_back();
  added.bytes.resize(size);
  added.mr = must(uroce_reg_mr(in != nullptr ? in : pd, added.bytes.data(), size, access));
  return added;
}

ibv_cq* Host::create_cq(int entries) const {
  return must(uroce_create_cq(context, entries, nullptr, nullptr, 0));
}

ibv_srq* Host::create_srq(uint32_t depth, uint32_t sges) const {
  ibv_srq_init_attr attr{.attr = {.max_wr = depth, .max_sge = sges}};
  return must(uroce_create_srq(pd, &attr));
}

ibv_xrcd* Host::xrcd() {
  ibv_xrcd_init_attr attr{
      .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = -1, .oflags = O_CREAT};
  if (xrcd_ == nullptr) xrcd_ = must(ibv_open_xrcd(context, &attr));
  return xrcd_;
}

ibv_srq* Host::create_xrc_srq(uint32_t depth, uint32_t sges, ibv_cq* on) {
  ibv_srq_init_attr_ex attr{
      .attr = {.max_wr = depth, .max_sge = sges},
      .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                   IBV_SRQ_INIT_ATTR_CQ,
      .srq_type = IBV_SRQT_XRC,
      .pd = pd,
      .xrcd = xrcd(),
      .cq = on != nullptr ? on : cq,
  };
  return must(uroce_create_srq_ex(context, &attr));
}

ibv_ah* Host::create_ah(const IpAddress& to, uint8_t gid) const {
  ibv_ah_attr attr = path_to(to, gid);
  return must(uroce_create_ah(pd, &attr));
}

std::optional<ibv_wc> Host::poll(ibv_cq* from) const {
  ibv_wc wc{};
  const int count = ibv_poll_cq(from != nullptr ? from : cq, 1, &wc);
  CHECK(count >= 0);
  return count == 0 ? std::nullopt : std::optional(wc);
}

ibv_wc Host::completion(ibv_cq* from, Where where) const {
  std::optional<ibv_wc> wc;
  if (!world.run_until([&] { return (wc = poll(from)).has_value(); }) || !wc) {
    where.fail("no completion came");
  }
  return *wc;
}

ibv_wc Host::expect(uint64_t id, ibv_wc_status status, ibv_cq* from, Where where) const {
  const ibv_wc wc = completion(from, where);
  if (wc.wr_id != id || wc.status != status) {
    where.fail("the completion has ", describe(wc), ", not id ", id, ", status ", status);
  }
  return wc;
}

void Host::expect_no_completion(ibv_cq* from, Where where) const {
  world.run_for(1ms);
  if (const auto wc = poll(from)) where.fail("a completion came: ", describe(*wc));
}

std::optional<ibv_async_event> Host::poll_event() const {
  ibv_async_event event{};
  if (uroce_get_async_event(context, &event) != 0) return std::nullopt;
  uroce_ack_async_event(&event);
  return event;
}

ibv_async_event Host::expect_event(ibv_event_type type, Where where) const {
  std::optional<ibv_async_event> event;
  if (!world.run_until([&] { return (event = poll_event()).has_value(); }) || !event) {
    where.fail("event ", type, " did not come");
  }
  if (event->event_type != type) where.fail("event ", event->event_type, " came, not ", type);
  return *event;
}

void Host::expect_no_event(Where where) const {
  world.run_for(1ms);
  if (const auto event = poll_event()) where.fail("event ", event->event_type, " came");
}

uint64_t Host::counter(std::string_view name, Where where) const {
  return find_counter(uroce_query_counters, context, name, where);
}

void Host::pause(Duration duration) {
  paused_until_ = world.now() + duration;
  has_paused_ = true;
}

void Host::wake() {
  if (!std::exchange(has_paused_, false)) lib::note_sleep(context);
  uroce_poll(context);
}

bool Host::is_paused() const { return world.now() < paused_until_; }

Time Host::next_work() const {
  if (context == nullptr) return kNever;
  if (world.now() <= paused_until_) return paused_until_;
  return std::min(station.next_news(), lib::next_deadline(context));
}

uint64_t counter(ibv_qp* qp, std::string_view name, Where where) {
  return find_counter(uroce_query_qp_counters, qp, name, where);
}

std::string describe(const ibv_wc& wc) {
  std::string plain = text("id ", wc.wr_id, ", status ", wc.status);
  if (wc.status == IBV_WC_SUCCESS) return plain;
  return text(plain, " (", uroce_vendor_err_str(wc.vendor_err), ")");
}

}  // namespace uroce::test
