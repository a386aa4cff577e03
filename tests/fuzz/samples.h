#ifndef MUSTER_TESTS_FUZZ_SAMPLES_H_
#define MUSTER_TESTS_FUZZ_SAMPLES_H_

#include <memory>
#include <vector>

#include "core/dispatch/async_work.h"
#include "core/message/call_message.h"

namespace muster {

// A valid call of every operator, for either rank of a group of two.
std::vector<v1::BoxedCall> SampleCalls();

// What works run with, for a layout. The budget is small.
WorkSetting SettingFor(const Layout& layout);

// Null if the message is refused.
std::unique_ptr<Submission> Hold(const v1::BoxedCall& message, int rank,
                                 const WorkSetting& setting);

}  // namespace muster

#endif  // MUSTER_TESTS_FUZZ_SAMPLES_H_
