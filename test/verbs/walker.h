// A seeded random walk over the verbs, with legal and illegal calls mixed.
//
// A walker destroys only what it made, so several can share a device. They meet in its tables, in
// the common objects, and by aiming at each other's keys and QPs, which may be long gone.
#pragma once

#include <atomic>
#include <map>

#include "roce/base/random.h"
#include "test/verbs/fixture.h"

namespace uroce::test {

/// What all the walkers of a device use, and none destroys.
struct Commons : Loopback {
  explicit Commons(uint64_t seed);

  ibv_comp_channel* channel;
  ibv_srq* srq;
  ibv_xrcd* xrcd;
  QpPair pair;

  struct Rumour {
    std::atomic<uint64_t> address;
    std::atomic<uint32_t> key;
    std::atomic<uint32_t> qp_num;
    std::atomic<uint32_t> srq_num;
  };
  std::array<Rumour, 4> rumours{};
};

struct Tally {
  uint64_t refusals = 0;
  uint64_t events = 0;
  std::map<ibv_wc_opcode, uint64_t> successes;
  std::map<ibv_wc_status, uint64_t> errors;

  bool operator==(const Tally&) const = default;
};

class Walker {
 public:
  Walker(Commons& commons, uint64_t seed) : commons_(commons), random_(seed) {}
  Walker(const Walker&) = delete;
  Walker& operator=(const Walker&) = delete;
  ~Walker();

  /// Ends by destroying all that it made, which must succeed.
  void walk(int steps, Tally& tally);

 private:
  /// Its memory is freed as soon as it is deregistered, for AddressSanitizer to watch.
  struct Region {
    ibv_mr* mr;
    uint64_t iova;
    std::vector<uint8_t> bytes;
  };

  bool rarely() { return random_.below(24) == 0; }
  bool coin() { return random_.below(2) == 0; }
  /// Mostly `usual`; now and then 0, or far too much.
  uint32_t spoil(uint32_t usual);
  template <class T>
  T* any(const std::vector<T*>& own, T* common = nullptr) {
    if (own.empty() || (common != nullptr && coin())) return common;
    return own[random_.below(own.size())];
  }
  ibv_pd* any_pd() { return rarely() ? any(pds_, commons_.pd) : commons_.pd; }
  ibv_qp* any_qp();
  Region* any_region();
  Commons::Rumour& rumour() { return commons_.rumours[random_.below(commons_.rumours.size())]; }
  ibv_gid any_group();

  /// Whether the verb succeeded. Fails the test on an errno that no misuse should give.
  bool note(int error);
  template <class T>
  T* keep(std::vector<T*>& own, T* made) {
    if (note(made == nullptr ? errno : 0)) own.push_back(made);
    return made;
  }
  template <class T>
  void drop(std::vector<T*>& own, int (*verb)(T*), size_t spare) {
    if (own.size() <= spare) return;
    const auto victim = own.begin() + random_.below(own.size());
    if (note(verb(*victim))) own.erase(victim);
  }

  // walker_control.cpp
  void make_domain();
  void make_region();
  void change_region();
  void make_window();
  void make_queue();
  void change_queue();
  void make_pair();
  ibv_qp* make_qp(const QpConfig& config);
  void reconnect(ibv_qp* qp, const QpConfig& config, uint32_t peer);
  void change_qp();
  void address();
  void query();
  void destroy();
  void destroy_all();

  // walker_data.cpp
  ibv_sge any_sge(uint32_t length);
  Request any_request(const ibv_qp* qp);
  void send();
  void send_batch();
  void bind();
  void receive();
  void poll();
  void count(ibv_wc_status status, ibv_wc_opcode opcode, uint64_t id);
  void take_events();

  Commons& commons_;
  Random random_;
  Tally* tally_ = nullptr;
  std::vector<ibv_pd*> pds_;
  std::vector<ibv_dm*> dms_;
  std::vector<Region> regions_;
  std::vector<ibv_mw*> windows_;
  std::vector<ibv_cq*> cqs_;
  std::vector<ibv_srq*> srqs_;
  std::vector<ibv_qp*> qps_;
  std::vector<ibv_ah*> ahs_;
};

}  // namespace uroce::test
