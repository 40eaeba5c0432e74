// What the tests of the verbs share: two hosts, a connection of any type, and checks of refusals.
#pragma once

#include <algorithm>

#include "roce/resource/cause.h"
#include "test/support/world.h"
#include "test/verbs/loopback.h"

namespace uroce::test {

using roce::Cause;

inline constexpr std::array kSendingTypes = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND};
inline constexpr std::array kConnectedTypes = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_XRC_SEND};
inline constexpr std::array kReliableTypes = {IBV_QPT_RC, IBV_QPT_XRC_SEND};
inline constexpr uint32_t kGrh = sizeof(ibv_grh);

struct TwoHosts {
  World world;
  Host& a = world.add_host();
  Host& b = world.add_host();
};

/// A QP of `a` that sends to one of `b`, with the address handle or SRQ that its type needs.
struct Connection : TwoHosts {
  explicit Connection(const QpConfig& config = {});

  /// Fills in the fields of UD or XRC.
  [[nodiscard]] Request addressed(Request request) const;
  void send(Request request, Where where = {}) const;
  void receive(uint64_t id, std::vector<ibv_sge> sges = {}, Where where = {}) const;

  ibv_qp* from;
  ibv_qp* to;
  ibv_ah* ah = nullptr;
  ibv_srq* srq = nullptr;
  /// What comes before the data in a receive.
  uint32_t grh = 0;
};

// These fail unless the verb gave the errno and logged a line that holds `words`. The log of a
// program that uses them is silent.
void refused(int result, int code, std::string_view words, Where where = {});
void refused(const void* object, int code, std::string_view words, Where where = {});
/// For a verb that returns -1 and sets errno.
void refused_with_errno(int result, int code, std::string_view words, Where where = {});

/// Fails unless the host's next completion is this error.
ibv_wc expect_error(const Host& host, uint64_t id, ibv_wc_status status, Cause cause,
                    Where where = {});

/// What a request of `a`, on a new connection in the hosts' own PDs, ends with.
ibv_wc_status outcome(Host& a, Host& b, const Request& request);

void make_nonblocking(int fd);

/// Anonymous pages.
class Pages {
 public:
  /// A whole number of pages on any kernel.
  static constexpr size_t kSize = 65'536;

  explicit Pages(size_t bytes, bool shared = false);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  [[nodiscard]] uint8_t* data() const { return data_; }
  void protect(size_t page, int protection) const;

 private:
  uint8_t* data_;
  size_t size_;
};

}  // namespace uroce::test
