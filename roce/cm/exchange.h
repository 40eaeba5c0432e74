// One end of a conversation on the wire: what a connection and a datagram lookup have in common.
//
// An exchange outlives its id for as long as the peer may still need an answer.
#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "roce/cm/host.h"

namespace uroce::cm {

class ExchangeOwner {
 public:
  virtual ~ExchangeOwner() = default;
  /// As Channel::make_room().
  virtual void make_room() = 0;
  virtual void report(Event event) = 0;
};

/// How long to wait for an answer, and how often to ask again.
struct Patience {
  uint8_t timeout = Options::kDefaultResponseTimeout;
  uint8_t retries = Options::kMaxRetries;

  [[nodiscard]] Patience overridden_by(const Options& options) const {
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

  [[nodiscard]] CommId id() const { return lease_.id; }
  [[nodiscard]] const Path& path() const { return path_; }

  [[nodiscard]] bool awaits_answer() const { return retries_.has_value(); }

  /// Comes before anything that may report an event. Throws if memory is short.
  void make_room();
  /// Returns false if the message belongs to some other exchange.
  virtual bool receive(const Message& message, Time now) = 0;
  void expire(Time now);
  void undeliverable(const Mad& mad, Time now);

  // The owner's commands. They throw Error, having changed nothing.
  virtual void accept(const Terms& terms, const Options& options, Time now) = 0;
  virtual void reject(RejectReason reason, Bytes private_data, Time now) = 0;

 protected:
  Exchange(Host& host, ExchangeOwner& owner, const Path& path);

  /// The owner is gone: bring things to an end without it.
  virtual void abandon(Time now) = 0;
  /// The message of ask() went unanswered.
  virtual void give_up(int error, Time now) = 0;
  /// The time of linger() is over.
  virtual void finish() = 0;

  [[nodiscard]] Host& host() const { return host_; }
  void report(Event event);

  /// Sends a message again and again until settle(), tell() or linger().
  void ask(const Message& message, Patience patience, Time now);
  /// The peer needs longer. Returns false if it had said so before.
  bool extend(Duration service_time, Time now);
  /// Nobody listens for the message of ask(). Returns true if it will soon be sent again.
  bool await_listener(Time now);
  void settle();
  /// Sends a message once, and keeps it for repeat().
  void tell(const Message& message);
  /// Answers a duplicate with the message of ask() or tell(), if that still stands.
  void repeat();
  void linger(Duration time, Time now);

  /// Makes duplicates of the request that began the exchange find it, until it finishes.
  void claim_request(const PeerName& name);

 private:
  friend class ExchangeTable;

  struct Retries {
    Duration interval{};
    uint8_t left = 0;
    bool extended = false;
    Time first_unheard = kNever;
  };

  struct Lease {
    explicit Lease(Registry& from) : registry(from), id(from.allocate_id()) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { registry.release_id(id); }

    Registry& registry;
    CommId id;
  };

  void release_request();

  Host& host_;
  ExchangeOwner* owner_;
  Lease lease_;
  Path path_;
  Timer timer_;
  std::optional<Mad> last_sent_;
  std::optional<Retries> retries_;
  std::optional<PeerName> request_name_;
  /// Holds its place among the orphans until then, so that destroying an id takes no memory.
  std::list<CommId> future_place_{id()};
  std::list<CommId>::iterator place_among_orphans_ = future_place_.begin();
};

class ExchangeTable {
 public:
  /// How many exchanges may outlive their ids. One more evicts the oldest.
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
  /// Destroys the exchange if it has no owner and waits for nothing.
  void collect(Exchange& exchange);
  void clear();

 private:
  void erase_orphan(Exchange& exchange);

  std::unordered_map<CommId, std::unique_ptr<Exchange>> exchanges_;
  /// Oldest first.
  std::list<CommId> orphans_;
};

}  // namespace uroce::cm
