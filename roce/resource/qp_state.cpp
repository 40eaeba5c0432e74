#include "roce/resource/qp_state.h"

#include "roce/base/error.h"
#include "roce/resource/work_request.h"

namespace uroce::roce {
namespace {

constexpr QpTypes kUd{IBV_QPT_UD};
constexpr QpTypes kUc{IBV_QPT_UC};
constexpr QpTypes kXrcSend{IBV_QPT_XRC_SEND};
constexpr QpTypes kXrcReceive{IBV_QPT_XRC_RECV};
constexpr QpTypes kRequesters{IBV_QPT_RC, IBV_QPT_XRC_SEND};
constexpr QpTypes kResponders{IBV_QPT_RC, IBV_QPT_XRC_RECV};
constexpr QpTypes kReliable{IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV};
constexpr QpTypes kConnected{IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV, IBV_QPT_UC};
constexpr QpTypes kAll{IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV, IBV_QPT_UC, IBV_QPT_UD};

constexpr int kRequesterAttributes = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr int kResponderAttributes = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int kLivePath = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE;

template <class... States>
constexpr uint32_t any_of(States... states) {
  return (... | (1U << states));
}

constexpr uint32_t kRunning = any_of(IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD);

/// A transition takes the attributes of all the rules that match it.
struct Rule {
  uint32_t from;
  ibv_qp_state to;
  QpTypes types;
  int required;
  int optional = 0;
};

// Each half of XRC tolerates the other half's attributes, as programs pass them.
constexpr auto kRules = std::to_array<Rule>({
    {any_of(IBV_QPS_RESET), IBV_QPS_INIT, kUd, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
    {any_of(IBV_QPS_RESET), IBV_QPS_INIT, kConnected,
     IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
    {any_of(IBV_QPS_INIT), IBV_QPS_INIT, kUd, 0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
    {any_of(IBV_QPS_INIT), IBV_QPS_INIT, kConnected, 0,
     IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},

    {any_of(IBV_QPS_INIT), IBV_QPS_RTR, kUd, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {any_of(IBV_QPS_INIT), IBV_QPS_RTR, kConnected,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
     IBV_QP_PKEY_INDEX | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS},
    {any_of(IBV_QPS_INIT), IBV_QPS_RTR, kResponders, kResponderAttributes},
    {any_of(IBV_QPS_INIT), IBV_QPS_RTR, kXrcSend, 0, kResponderAttributes},

    {any_of(IBV_QPS_RTR), IBV_QPS_RTS, kAll, IBV_QP_SQ_PSN},
    {any_of(IBV_QPS_RTR), IBV_QPS_RTS, kReliable, IBV_QP_TIMEOUT},
    {any_of(IBV_QPS_RTR), IBV_QPS_RTS, kRequesters, kRequesterAttributes},
    {any_of(IBV_QPS_RTR), IBV_QPS_RTS, kXrcReceive, 0, kRequesterAttributes},
    {kRunning, IBV_QPS_RTS, kAll, 0, IBV_QP_CUR_STATE | IBV_QP_RATE_LIMIT},
    {kRunning, IBV_QPS_RTS, kUd, 0, IBV_QP_QKEY},
    {kRunning, IBV_QPS_RTS, kConnected, 0, kLivePath},
    {kRunning, IBV_QPS_RTS, kReliable, 0, IBV_QP_MIN_RNR_TIMER},

    {any_of(IBV_QPS_RTS), IBV_QPS_SQD, kAll, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {any_of(IBV_QPS_SQD), IBV_QPS_SQD, kUd, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {any_of(IBV_QPS_SQD), IBV_QPS_SQD, kConnected, 0, IBV_QP_PKEY_INDEX | IBV_QP_AV | kLivePath},
    {any_of(IBV_QPS_SQD), IBV_QPS_SQD, kReliable, 0,
     IBV_QP_PORT | IBV_QP_TIMEOUT | kRequesterAttributes | kResponderAttributes},

    {any_of(IBV_QPS_SQE), IBV_QPS_RTS, kUd, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {any_of(IBV_QPS_SQE), IBV_QPS_RTS, kUc, 0, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS},

    {~0U, IBV_QPS_RESET, kAll, 0},
    {~any_of(IBV_QPS_RESET), IBV_QPS_ERR, kAll, 0},
});

std::string names_of(int mask) {
  constexpr auto kNames = std::to_array<std::string_view>({"STATE",
                                                           "CUR_STATE",
                                                           "EN_SQD_ASYNC_NOTIFY",
                                                           "ACCESS_FLAGS",
                                                           "PKEY_INDEX",
                                                           "PORT",
                                                           "QKEY",
                                                           "AV",
                                                           "PATH_MTU",
                                                           "TIMEOUT",
                                                           "RETRY_CNT",
                                                           "RNR_RETRY",
                                                           "RQ_PSN",
                                                           "MAX_QP_RD_ATOMIC",
                                                           "ALT_PATH",
                                                           "MIN_RNR_TIMER",
                                                           "SQ_PSN",
                                                           "MAX_DEST_RD_ATOMIC",
                                                           "PATH_MIG_STATE",
                                                           "CAP",
                                                           "DEST_QPN",
                                                           "",
                                                           "",
                                                           "",
                                                           "",
                                                           "RATE_LIMIT"});
  std::string names;
  for (size_t bit = 0; bit < 32; ++bit) {
    if (((static_cast<uint32_t>(mask) >> bit) & 1) == 0) continue;
    const bool named = bit < kNames.size() && !kNames[bit].empty();
    names += named ? text(" IBV_QP_", kNames[bit]) : text(" bit ", bit);
  }
  return names;
}

}  // namespace

const char* name_of(ibv_qp_state state) {
  constexpr std::array kNames = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return state < kNames.size() ? kNames[state] : "an unknown state";
}

void check_transition(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to, int mask) {
  bool exists = false;
  int required = 0;
  int allowed = IBV_QP_STATE;
  for (const Rule& rule : kRules) {
    if ((rule.from & any_of(from)) == 0 || rule.to != to || !rule.types.has(type)) continue;
    exists = true;
    required |= rule.required;
    allowed |= rule.required | rule.optional;
  }
  const auto move = [&] { return text("from ", name_of(from), " to ", name_of(to)); };
  if (!exists) refuse(EINVAL, "a QP cannot move ", move());
  if (const int missing = required & ~mask; missing != 0) {
    refuse(EINVAL, "the transition ", move(), " also needs", names_of(missing));
  }
  if (const int extra = mask & ~allowed; extra != 0) {
    refuse(EINVAL, "the transition ", move(), " does not allow", names_of(extra));
  }
}

}  // namespace uroce::roce
