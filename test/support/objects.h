// Ownership of verbs objects, and registered memory.
#pragma once

#include <uroce/device.h>
#include <uroce/verbs.h>

#include <memory>
#include <vector>

#include "roce/base/bytes.h"
#include "test/support/check.h"

namespace uroce::test {

/// The caller's place, so that a helper's failure points at the test.
struct Where {
  // NOLINTNEXTLINE(*-explicit-constructor): `= {}` must take the caller's place
  Where(const char* in = __builtin_FILE(), int at = __builtin_LINE()) : file(in), line(at) {}

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    test::fail(text(parts...), file, line);
  }

  const char* file;
  int line;
};

/// Both fail the test, with the library's reason, if the verb did.
inline void must(int result, Where where = {}) {
  if (result != 0) where.fail("the verb returned ", result, ": ", uroce_last_error());
}

template <class T>
T* must(T* object, Where where = {}) {
  if (object == nullptr) where.fail("the verb returned NULL: ", uroce_last_error());
  return object;
}

struct Destroy {
  void operator()(ibv_context* context) const { uroce_close_device(context); }
  void operator()(ibv_pd* pd) const { uroce_dealloc_pd(pd); }
  void operator()(ibv_mr* mr) const { uroce_dereg_mr(mr); }
  void operator()(ibv_mw* mw) const { ibv_dealloc_mw(mw); }
  void operator()(ibv_dm* dm) const { ibv_free_dm(dm); }
  void operator()(ibv_comp_channel* channel) const { uroce_destroy_comp_channel(channel); }
  void operator()(ibv_cq* cq) const { uroce_destroy_cq(cq); }
  void operator()(ibv_cq_ex* cq) const { uroce_destroy_cq(ibv_cq_ex_to_cq(cq)); }
  void operator()(ibv_srq* srq) const { uroce_destroy_srq(srq); }
  void operator()(ibv_qp* qp) const { uroce_destroy_qp(qp); }
  void operator()(ibv_ah* ah) const { uroce_destroy_ah(ah); }
  void operator()(ibv_xrcd* xrcd) const { ibv_close_xrcd(xrcd); }
};

/// For an object that should go before its device does: closing a device destroys the rest.
template <class T>
using Owned = std::unique_ptr<T, Destroy>;

template <class T>
Owned<T> own(T* object, Where where = {}) {
  return Owned<T>(must(object, where));
}

inline constexpr int kRemoteAccess = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                                     IBV_ACCESS_REMOTE_ATOMIC | int{UROCE_ACCESS_FLUSH_GLOBAL};
inline constexpr int kFullAccess = kRemoteAccess | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

/// The target of a READ, WRITE or atomic.
struct Remote {
  uint64_t address = 0;
  uint32_t key = 0;
};

/// Bytes that differ from seed to seed and from place to place.
std::vector<uint8_t> pattern(size_t size, uint64_t seed = 0);

/// Registered memory, zeroed at first. Its host owns it.
struct Buffer {
  std::vector<uint8_t> bytes;
  ibv_mr* mr = nullptr;

  [[nodiscard]] uint64_t address(size_t offset = 0) const {
    return reinterpret_cast<uintptr_t>(bytes.data()) + offset;
  }
  [[nodiscard]] ibv_sge sge(size_t offset, uint32_t length) const {
    return {address(offset), length, mr->lkey};
  }
  [[nodiscard]] Remote remote(size_t offset = 0) const { return {address(offset), mr->rkey}; }

  void write(size_t offset, Bytes data);
  [[nodiscard]] bool holds(size_t offset, Bytes data) const;
  [[nodiscard]] bool is_zero() const;
  [[nodiscard]] uint64_t word(size_t offset) const { return load<uint64_t>(&bytes.at(offset)); }
  void set_word(size_t offset, uint64_t value) { store(&bytes.at(offset), value); }
};

}  // namespace uroce::test
