// The manual's tables are true to the device.
#include <fstream>
#include <set>

#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

using Row = std::vector<std::string>;

std::vector<std::string> split(const std::string& line, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : line) {
    if (c == separator) {
      parts.emplace_back();
    } else if (c != ' ' && c != ',') {
      parts.back() += c;
    }
  }
  return parts;
}

/// The rows of the tables under a heading, or of all. Cells lose their spaces and commas.
std::vector<Row> rows_of(const char* page, const std::string& heading = {}) {
  std::ifstream file(text(UROCE_DOCUMENTS, "/", page));
  std::vector<Row> rows;
  bool wanted = heading.empty();
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#') && !heading.empty()) wanted = line == heading;
    if (line.starts_with("|-") && wanted) rows.pop_back();
    if (line.starts_with("| ") && wanted) rows.push_back(split(line.substr(1), '|'));
  }
  CHECK(!rows.empty());
  return rows;
}

/// What stands between backquotes.
std::vector<std::string> names_in(const std::string& cell) {
  const std::vector<std::string> parts = split(cell, '`');
  std::vector<std::string> names;
  for (size_t i = 1; i < parts.size(); i += 2) names.push_back(parts[i]);
  return names;
}

ibv_device_attr_ex device_attributes(const Host& host) {
  ibv_device_attr_ex attr{};
  must(uroce_query_device_ex(host.context, nullptr, &attr));
  return attr;
}

bool can_create(Host& host, ibv_qp_type type, uint64_t operations) {
  ibv_qp_init_attr_ex attr{
      .send_cq = host.cq,
      .recv_cq = host.cq,
      .qp_type = type,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
      .pd = host.pd,
      .xrcd = host.xrcd(),
      .send_ops_flags = operations};
  if (uroce_create_qp_ex(host.context, &attr) != nullptr) return true;
  CHECK_EQ(errno, EOPNOTSUPP);
  return false;
}

std::map<std::string, bool> capabilities_of(Host& host) {
  const ibv_device_attr_ex attr = device_attributes(host);
  uint64_t unnamed_flags = attr.device_cap_flags_ex | attr.orig_attr.device_cap_flags;
  const auto take_flag = [&](uint64_t flag) {
    return (std::exchange(unnamed_flags, unnamed_flags & ~flag) & flag) != 0;
  };
#define FLAG(name) {#name, take_flag(name)}
#define TYPE(name) {#name, can_create(host, name, 0)}
#define OPERATION(name) {#name, can_create(host, IBV_QPT_RC, name)}
#define FIELD(name) {#name, attr.name != 0}
  std::map<std::string, bool> all = {
      FLAG(IBV_DEVICE_BAD_PKEY_CNTR),
      FLAG(IBV_DEVICE_BAD_QKEY_CNTR),
      FLAG(IBV_DEVICE_AUTO_PATH_MIG),
      FLAG(IBV_DEVICE_CURR_QP_STATE_MOD),
      FLAG(IBV_DEVICE_PORT_ACTIVE_EVENT),
      FLAG(IBV_DEVICE_SYS_IMAGE_GUID),
      FLAG(IBV_DEVICE_RC_RNR_NAK_GEN),
      FLAG(IBV_DEVICE_SRQ_RESIZE),
      FLAG(IBV_DEVICE_MEM_WINDOW),
      FLAG(IBV_DEVICE_MEM_WINDOW_TYPE_2B),
      FLAG(IBV_DEVICE_XRC),
      FLAG(IBV_DEVICE_MEM_MGT_EXTENSIONS),
      FLAG(IBV_DEVICE_RESIZE_MAX_WR),
      FLAG(IBV_DEVICE_MANAGED_FLOW_STEERING),
      FLAG(IBV_DEVICE_UD_IP_CSUM),
      TYPE(IBV_QPT_RC),
      TYPE(IBV_QPT_UC),
      TYPE(IBV_QPT_UD),
      TYPE(IBV_QPT_XRC_SEND),
      TYPE(IBV_QPT_XRC_RECV),
      TYPE(IBV_QPT_RAW_PACKET),
      OPERATION(IBV_QP_EX_WITH_SEND),
      OPERATION(IBV_QP_EX_WITH_SEND_WITH_IMM),
      OPERATION(IBV_QP_EX_WITH_SEND_WITH_INV),
      OPERATION(IBV_QP_EX_WITH_RDMA_WRITE),
      OPERATION(IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM),
      OPERATION(IBV_QP_EX_WITH_RDMA_READ),
      OPERATION(IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP),
      OPERATION(IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD),
      OPERATION(IBV_QP_EX_WITH_ATOMIC_WRITE),
      OPERATION(UROCE_QP_EX_WITH_FLUSH),
      OPERATION(IBV_QP_EX_WITH_LOCAL_INV),
      OPERATION(IBV_QP_EX_WITH_BIND_MW),
      OPERATION(IBV_QP_EX_WITH_TSO),
      FIELD(max_dm_size),
      FIELD(completion_timestamp_mask),
      FIELD(packet_pacing_caps.supported_qpts),
      FIELD(rss_caps.supported_qpts),
      FIELD(tm_caps.max_num_tags),
      FIELD(cq_mod_caps.max_cq_count),
      {"IBV_ATOMIC_GLOB", attr.orig_attr.atomic_cap == IBV_ATOMIC_GLOB},
      {"IBV_ODP_SUPPORT", (attr.odp_caps.general_caps & IBV_ODP_SUPPORT) != 0},
      {"IBV_ODP_SUPPORT_IMPLICIT", (attr.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT) != 0},
  };
#undef FLAG
#undef TYPE
#undef OPERATION
#undef FIELD
  CHECK_EQ(unnamed_flags, 0);
  return all;
}

TEST(the_feature_table_says_what_the_device_reports) {
  const TwoHosts net;
  std::map<std::string, bool> documented;
  for (const Row& row : rows_of("features.md")) {
    for (const std::string& name : names_in(row.at(2))) documented[name] = row[0] != "Absent";
  }
  const std::map<std::string, bool> reported = capabilities_of(net.a);
  for (const auto& [name, has] : reported) {
    const Note note(name);
    CHECK(documented.contains(name));
    CHECK(documented[name] == has);
  }
  CHECK_EQ(documented.size(), reported.size());
}

TEST(a_verb_that_the_device_lacks_says_so) {
  const Connection c;
  ibv_flow_attr flow{};
  ibv_modify_cq_attr moderation{};
  ibv_counters_init_attr counters{};
  ibv_rwq_ind_table_init_attr table{};
  CHECK(ibv_create_flow(c.from, &flow) == nullptr);
  CHECK(errno == EOPNOTSUPP);
  CHECK(ibv_create_counters(c.a.context, &counters) == nullptr);
  CHECK(errno == EOPNOTSUPP);
  CHECK(ibv_create_rwq_ind_table(c.a.context, &table) == nullptr);
  CHECK(errno == EOPNOTSUPP);
  CHECK_EQ(ibv_modify_cq(c.a.cq, &moderation), EOPNOTSUPP);
}

TEST(the_limits_table_says_what_the_device_reports) {
  const TwoHosts net;
  const ibv_device_attr_ex extended = device_attributes(net.a);
  const ibv_device_attr& device = extended.orig_attr;
  ibv_port_attr port{};
  must(uroce_query_port(net.a.context, 1, &port));
  const uroce_limits own = limits_of(net.a.context);
#define LIMIT(owner, name) {#name, static_cast<uint64_t>((owner).name)}
  const std::map<std::string, uint64_t> reported = {LIMIT(device, max_qp),
                                                    LIMIT(device, max_qp_wr),
                                                    LIMIT(device, max_sge),
                                                    LIMIT(device, max_pd),
                                                    LIMIT(device, max_qp_rd_atom),
                                                    LIMIT(device, max_mr),
                                                    LIMIT(device, max_mr_size),
                                                    LIMIT(device, max_mw),
                                                    LIMIT(device, max_cq),
                                                    LIMIT(device, max_cqe),
                                                    LIMIT(device, max_srq),
                                                    LIMIT(device, max_srq_wr),
                                                    LIMIT(device, max_ah),
                                                    LIMIT(device, max_mcast_grp),
                                                    LIMIT(device, max_mcast_qp_attach),
                                                    LIMIT(device, max_pkeys),
                                                    LIMIT(extended, max_dm_size),
                                                    LIMIT(port, gid_tbl_len),
                                                    LIMIT(port, max_msg_sz),
                                                    {"max_inline_data", own.inline_data},
                                                    {"max_xrcd", own.xrcd}};
#undef LIMIT
  const std::vector<Row> rows = rows_of("limits.md", "## Sizes");
  CHECK_EQ(rows.size(), reported.size());
  for (const Row& row : rows) {
    const Note note(row[0]);
    CHECK_EQ(std::stoull(row.at(2)), reported.at(names_in(row.at(1)).at(0)));
  }
}

template <class Object>
std::set<std::string> counters_of(int (*query)(Object*, uroce_counter*, size_t), Object* object) {
  std::vector<uroce_counter> counters(query(object, nullptr, 0));
  query(object, counters.data(), counters.size());
  std::set<std::string> names;
  for (const uroce_counter& counter : counters) CHECK(names.insert(counter.name).second);
  return names;
}

std::set<std::string> first_column_of(const std::vector<Row>& rows) {
  std::set<std::string> names;
  for (const Row& row : rows) {
    for (const std::string& name : names_in(row[0])) names.insert(name);
  }
  return names;
}

void check_contains(const std::set<std::string>& all, const auto& names, const char* owner) {
  for (const std::string& name : names) {
    if (!all.contains(name)) fail(text(owner, " lacks ", name));
  }
}

TEST(the_counters_page_names_those_of_a_qp_and_no_others) {
  const Connection c;
  const std::set<std::string> of_qp = counters_of(uroce_query_qp_counters, c.from);
  const std::set<std::string> qp_table = first_column_of(rows_of("counters.md", "## Of each QP"));
  check_contains(qp_table, of_qp, "the table of QP counters");
  check_contains(of_qp, qp_table, "a QP");
}

}  // namespace
}  // namespace uroce::test
