// The options that stand for a QP's attributes.
#pragma once

#include "app/testpmd/prompt/node/node.h"

namespace uroce::testpmd::prompt {

/// The attributes from the one called `first` to the one called `last`.
Parameters attribute_options(std::string_view first, std::string_view last);

/// Returns the mask of those that the call gives.
int apply_attributes(const Call& call, ibv_qp_attr& attr);

/// What a connection has where the call says nothing.
ibv_qp_attr usual_attributes(const Node& node, const Call& call);

}  // namespace uroce::testpmd::prompt
