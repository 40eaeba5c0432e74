// A message is a row of big-endian 64-bit words: its kind, then each field in turn. A list or a
// string starts with its length.
#include "app/testpmd/control/message.h"

#include <limits>

#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

// One list of fields serves both the Writer and the Reader.
void fields(auto& io, Plan& plan) {
  io(plan.operation, plan.reliable, plan.ping_pong, plan.check, plan.size, plan.depth, plan.batch,
     plan.qps, plan.inline_limit, plan.path_mtu, plan.qp_timeout, plan.retry, plan.traffic_class,
     plan.priority, plan.count, plan.seed, plan.faults.loss, plan.faults.duplication,
     plan.faults.reordering, plan.faults.corruption, plan.idle_qps, plan.region);
}
void fields(auto& io, QpSetIds& ids) { io(ids.qps, ids.psn, ids.rkey, ids.address); }
void fields(auto& io, Offer& offer) { io(offer.plan, offer.ids); }
void fields(auto& io, Ready& ready) { io(ready.ids); }
void fields(auto& io, Finish& end) { io(end.messages, end.checked_bytes, end.nanoseconds); }
void fields(auto& io, Result& result) { io(result.messages, result.checked_bytes); }
void fields(auto& io, Abort& abort) { io(abort.reason); }

class Writer {
 public:
  void operator()(auto&... values) { (put(values), ...); }
  std::vector<uint8_t> take() { return std::move(bytes_); }

 private:
  void put_word(uint64_t word) {
    bytes_.resize(bytes_.size() + sizeof word);
    store(&bytes_[bytes_.size() - sizeof word], Be64(word));
  }

  template <class T>
  void put(T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      put_word(std::bit_cast<uint64_t>(value));
    } else if constexpr (std::is_scalar_v<T>) {
      put_word(static_cast<uint64_t>(value));
    } else if constexpr (std::ranges::range<T>) {
      put_word(value.size());
      for (const auto item : value) put_word(std::make_unsigned_t<decltype(item)>(item));
    } else if constexpr (!std::is_empty_v<T>) {
      fields(*this, value);
    }
  }

  std::vector<uint8_t> bytes_;
};

[[noreturn]] void malformed() { refuse(EPROTO, "the peer sent a malformed control message"); }

class Reader {
 public:
  explicit Reader(Bytes bytes) : rest_(bytes) {}
  void operator()(auto&... values) { (get(values), ...); }
  [[nodiscard]] bool at_end() const { return rest_.empty(); }

 private:
  template <class Unsigned>
  Unsigned get_word() {
    if (rest_.size() < sizeof(Be64)) malformed();
    const uint64_t word = load<Be64>(rest_.data());
    rest_ = rest_.subspan(sizeof(Be64));
    if (word > uint64_t{std::numeric_limits<Unsigned>::max()}) malformed();
    return static_cast<Unsigned>(word);
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      value = std::bit_cast<T>(get_word<uint64_t>());
    } else if constexpr (std::is_enum_v<T>) {
      value = T{get_word<std::underlying_type_t<T>>()};
    } else if constexpr (std::is_scalar_v<T>) {
      value = get_word<T>();
    } else if constexpr (std::ranges::range<T>) {
      for (auto count = get_word<uint64_t>(); count > 0; --count) {
        value.push_back(get_word<std::make_unsigned_t<typename T::value_type>>());
      }
    } else if constexpr (!std::is_empty_v<T>) {
      fields(*this, value);
    }
  }

  Bytes rest_;
};

template <size_t kKind = 0>
Message blank_message(uint64_t kind) {
  if constexpr (kKind == std::variant_size_v<Message>) {
    malformed();
  } else {
    return kind == kKind ? Message(std::in_place_index<kKind>) : blank_message<kKind + 1>(kind);
  }
}

}  // namespace

std::vector<uint8_t> encode(Message message) {
  Writer write;
  const uint64_t kind = message.index();
  std::visit([&](auto& body) { write(kind, body); }, message);
  return write.take();
}

Message decode(Bytes bytes) {
  Reader read(bytes);
  uint64_t kind = 0;
  read(kind);
  Message message = blank_message(kind);
  std::visit([&](auto& body) { read(body); }, message);
  if (!read.at_end()) malformed();
  return message;
}

}  // namespace uroce::testpmd
