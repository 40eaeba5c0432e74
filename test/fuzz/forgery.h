// Frames that are nearly what a QP expects next, with the ICRC made right.
#pragma once

#include "test/fuzz/end.h"
#include "test/packets/codec.h"

namespace uroce::fuzz {

/// A request or response of one packet or several, as if from `peer`.
std::vector<test::Frame> forge_message(Input& input, const End& victim, const End& peer);

packets::Envelope envelope_between(const test::Station& from, const test::Station& to, uint8_t gid);

/// To QP1.
test::Frame management_frame(const packets::Envelope& envelope, Bytes mad);

/// Changes some of the first `reach` bytes and perhaps the length, and mends the ICRC.
void tamper(Input& input, test::Frame& frame, size_t reach);

}  // namespace uroce::fuzz
