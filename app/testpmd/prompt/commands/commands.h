// The one table of commands, in groups, and what the groups have in common.
#pragma once

#include <algorithm>

#include "app/testpmd/prompt/session.h"

namespace uroce::testpmd::prompt {

/// In the order of the help.
const Commands& all_commands();

Commands port_commands();
Commands object_commands();
Commands qp_commands();
Commands connection_commands();
Commands post_commands();
Commands memory_commands();
Commands traffic_commands();
Commands fault_commands();
Commands frame_commands();
Commands script_commands();

Parameter qp_operand();
Parameter within_option();
Parameter to_option();
/// For the commands that expect nothing to happen.
Parameter for_option();
Interval quiet_time(const Call& call);

std::shared_ptr<QueuePair> qp_of(Session& session, const Call& call);

/// The options that give data: pattern, byte, word, hex and text.
Parameters data_options();
/// The length of the call's `word`, `hex` or `text`, if it has one.
std::optional<uint64_t> natural_length(const Call& call);
/// Repeats the call's bytes. Returns false if it gives none.
bool fill_with_data(const Call& call, MutableBytes bytes);

/// The options for a QP's attributes, from the one called `first` to the one called `last`.
Parameters attribute_options(std::string_view first, std::string_view last);
/// Returns the mask of the attributes that the call gives.
int apply_attributes(const Call& call, ibv_qp_attr& attr);
/// The attributes of a connection where the call gives none.
ibv_qp_attr usual_attributes(const Node& node, const Call& call);

/// Waits for ARP or neighbour discovery.
uroce_next_hop next_hop(Session& session, const IpAddress& destination);

/// Waits until the record meets the call's conditions, or throws Unmet.
void expect_record(Session& session, const Call& call, const std::function<Record()>& record);
/// Throws Unmet, quoting the command.
[[noreturn]] void fail_expectation(const Call& call, std::string_view found);

}  // namespace uroce::testpmd::prompt
