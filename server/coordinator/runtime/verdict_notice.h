#ifndef MUSTER_SERVER_COORDINATOR_RUNTIME_VERDICT_NOTICE_H_
#define MUSTER_SERVER_COORDINATOR_RUNTIME_VERDICT_NOTICE_H_

#include <string>

#include "server/coordinator/runtime/machines.h"

namespace muster {

// Returns the id of the job's watched top generation, or "".
std::string WatchedGenerationOf(Machines& machines, const std::string& job);

// Sends the text of a verdict to the job's watched ranks in that generation.
// Their logs are often the only ones that their user reads.
void SendVerdictNotice(Machines& machines, const std::string& job,
                       const std::string& generation_id,
                       const std::string& text, const v1::WhyResponse& verdict);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_RUNTIME_VERDICT_NOTICE_H_
