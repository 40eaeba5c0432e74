#include "test/verbs/fixture.h"

#include <fcntl.h>
#include <sys/mman.h>

namespace uroce::test {
namespace {

// Fixed in size, so that logging does not count among the allocations that a test watches.
thread_local std::array<char, 512> last_line{};

void keep_line(void* /*argument*/, const char* line) {
  last_line[std::string_view(line).copy(last_line.data(), last_line.size() - 1)] = '\0';
}

[[gnu::constructor]] void capture_log() { uroce_set_log(keep_line, nullptr); }

}  // namespace

Connection::Connection(const QpConfig& config) {
  const QpPair pair = connected_pair(a, b, config);
  from = pair.a;
  to = pair.b;
  if (config.type == IBV_QPT_XRC_SEND) srq = b.create_xrc_srq();
  if (config.type == IBV_QPT_UD) {
    ah = a.create_ah(b.station.address(config.gid), config.gid);
    grh = kGrh;
  }
}

Request Connection::addressed(Request request) const {
  request.ah = ah;
  request.qp_num = to->qp_num;
  if (srq != nullptr) request.srq_num = number_of(srq);
  return request;
}

void Connection::send(Request request, Where where) const {
  post(from, addressed(std::move(request)), where);
}

void Connection::receive(uint64_t id, std::vector<ibv_sge> sges, Where where) const {
  if (srq != nullptr) return post_receive(srq, id, std::move(sges), where);
  post_receive(to, id, std::move(sges), where);
}

void refused(int result, int code, std::string_view words, Where where) {
  const std::string line = last_line.data();
  last_line[0] = '\0';
  if (result != code) where.fail("the verb gave ", result, ", not ", code, ": ", line);
  if (line.empty() || line != uroce_last_error() || line.find(words) == std::string::npos) {
    where.fail("the log says \"", line, "\", which lacks \"", words, "\"");
  }
}

void refused(const void* object, int code, std::string_view words, Where where) {
  refused(object == nullptr ? errno : 0, code, words, where);
}

void refused_with_errno(int result, int code, std::string_view words, Where where) {
  refused(result == -1 ? errno : 0, code, words, where);
}

ibv_wc expect_error(const Host& host, uint64_t id, ibv_wc_status status, Cause cause, Where where) {
  const ibv_wc wc = host.expect(id, status, nullptr, where);
  if (wc.vendor_err != static_cast<uint32_t>(cause)) where.fail("wrong cause: ", describe(wc));
  return wc;
}

ibv_wc_status outcome(Host& a, Host& b, const Request& request) {
  const QpPair pair = connected_pair(a, b);
  const Owned<ibv_qp> from(pair.a);
  const Owned<ibv_qp> to(pair.b);
  post(pair.a, request);
  return a.completion().status;
}

void make_nonblocking(int fd) { CHECK_EQ(fcntl(fd, F_SETFL, O_NONBLOCK), 0); }

Pages::Pages(size_t bytes, bool shared)
    : data_(static_cast<uint8_t*>(
          mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
               MAP_ANONYMOUS | MAP_NORESERVE | (shared ? MAP_SHARED : MAP_PRIVATE), -1, 0))),
      size_(bytes) {
  CHECK(data_ != MAP_FAILED);
}

Pages::~Pages() { munmap(data_, size_); }

void Pages::protect(size_t page, int protection) const {
  CHECK_EQ(mprotect(data_ + page * kSize, kSize, protection), 0);
}

}  // namespace uroce::test
