// The base of Connection and Lookup, like Linux's ib_cm_id: it has the local communication id, and
// retransmits MADs.
//
// The owner of an exchange is an Id. When the program destroys that, the exchange lives on as an
// orphan for as long as the peer may still need an answer.
#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "roce/cm/host.h"

namespace uroce::cm {

class ExchangeOwner {
 public:
  virtual ~ExchangeOwner() = default;
  /// As Channel::reserve_events().
  virtual void reserve_events() = 0;
  virtual void report(Event event) = 0;
};

/// The CM response timeout and the maximum CM retries, as a REQ carries them.
struct RetryPolicy {
  uint8_t timeout = Options::kDefaultResponseTimeout;
  uint8_t retries = Options::kMaxRetries;

  [[nodiscard]] RetryPolicy overridden_by(const Options& options) const {
    return {options.response_timeout.value_or(timeout), options.retries.value_or(retries)};
  }
  [[nodiscard]] Duration interval() const;
  [[nodiscard]] Duration total() const { return interval() * (retries + 1); }
};

class Exchange {
 public:
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange();

  [[nodiscard]] CommId id() const { return own_id_.id; }
  [[nodiscard]] const Path& path() const { return path_; }

  [[nodiscard]] bool awaits_answer() const { return retries_.has_value(); }

  /// Call it before anything that may report an event. Throws if memory is short.
  void reserve_events();
  /// Returns false if the message belongs to some other exchange.
  virtual bool receive(const Message& message, Time now) = 0;
  void expire(Time now);
  void undeliverable(const Mad& mad, Time now);

  // Commands from the owner. If they throw Error, nothing has changed.
  virtual void accept(const ConnParams& params, const Options& options, Time now) = 0;
  virtual void reject(RejectReason reason, Bytes private_data, Time now) = 0;

 protected:
  Exchange(Host& host, ExchangeOwner& owner, const Path& path);

  /// The owner has been destroyed: reject or disconnect, as the state requires.
  virtual void abandon(Time now) = 0;
  /// The retries of send_and_retry() are used up, or its destination is unreachable.
  virtual void give_up(int error, Time now) = 0;
  /// The time given to linger() has passed.
  virtual void finish() = 0;

  [[nodiscard]] Host& host() const { return host_; }
  void report(Event event);
  /// The MAD transaction id of our REQ, DREQ or SIDR_REQ. As in Linux, it is the communication id.
  [[nodiscard]] uint64_t own_transaction() const { return static_cast<uint32_t>(id()); }
  void set_path_mtu(ibv_mtu mtu) { path_.mtu = mtu; }
  /// The message that is being retransmitted, or that answer_duplicate() would send.
  [[nodiscard]] std::optional<Message> last_sent() const {
    return last_sent_ ? decode(*last_sent_) : std::nullopt;
  }

  /// Sends a message, and retransmits it at each timeout until stop_retrying(), send_once() or
  /// linger().
  void send_and_retry(const Message& message, RetryPolicy policy, Time now);
  /// Adds an MRA's service time to the timeout. Returns false if an MRA has done so already.
  bool extend(Duration service_time, Time now);
  /// The request was rejected because nothing listens on the port. Returns true if it will be sent
  /// again, which it is during Host::listener_grace.
  bool retry_for_listener(Time now);
  void stop_retrying();
  /// Sends a message once, and keeps it for answer_duplicate().
  void send_once(const Message& message);
  /// Counts a duplicate from the peer, and resends our last message unless stop_retrying() has
  /// dropped it.
  void answer_duplicate();
  /// Keeps the exchange for `time`, to answer duplicates, and then calls finish().
  void linger(Duration time, Time now);

  /// Registers the peer's request, so that its retransmissions reach this exchange until linger()
  /// ends.
  void claim_request(const PeerName& name);

 private:
  friend class ExchangeTable;

  struct Retries {
    Duration interval{};
    uint8_t left = 0;
    bool extended = false;
    Time first_rejected = kNever;
  };

  struct OwnId {
    explicit OwnId(Registry& from) : registry(from), id(from.allocate_id()) {}
    OwnId(const OwnId&) = delete;
    OwnId& operator=(const OwnId&) = delete;
    ~OwnId() { registry.release_id(id); }

    Registry& registry;
    CommId id;
  };

  void release_request();

  Host& host_;
  ExchangeOwner* owner_;
  OwnId own_id_;
  Path path_;
  Timer timer_;
  std::optional<Mad> last_sent_;
  std::optional<Retries> retries_;
  std::optional<PeerName> request_name_;
  /// This exchange's node for the list of orphans. It is allocated in advance, so that destroying
  /// an id cannot fail.
  std::list<CommId> own_orphan_node_{id()};
  std::list<CommId>::iterator orphan_node_ = own_orphan_node_.begin();
};

class ExchangeTable {
 public:
  /// The most exchanges that may outlive their ids. Beyond that, the oldest is dropped.
  static constexpr size_t kMaxOrphans = 16384;

  template <class Kind>
  Kind& add(std::unique_ptr<Kind> exchange) {
    Kind& added = *exchange;
    exchanges_.emplace(added.id(), std::move(exchange));
    return added;
  }

  [[nodiscard]] Exchange* find(CommId id) const;
  [[nodiscard]] size_t size() const { return exchanges_.size(); }
  [[nodiscard]] bool any_awaits_answer() const;

  void orphan(Exchange& exchange, Time now);
  /// Destroys the exchange if it is an orphan and its timer is not running.
  void collect(Exchange& exchange);
  void clear();

 private:
  void erase_orphan(Exchange& exchange);

  std::unordered_map<CommId, std::unique_ptr<Exchange>> exchanges_;
  /// Oldest first.
  std::list<CommId> orphans_;
};

}  // namespace uroce::cm
