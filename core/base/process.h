#ifndef MUSTER_CORE_BASE_PROCESS_H_
#define MUSTER_CORE_BASE_PROCESS_H_

#include <cstdint>
#include <string>

namespace muster {

// The value of an environment variable, or "" if it is unset.
std::string GetEnv(const char* name);

std::string HostName();

inline constexpr char kStopped[] = "stopped";
// Such as "running", "sleeping" or kStopped, of its main thread. Empty if there
// is no such process in sight.
std::string ProcessState(int pid);

// How many cores this process can keep busy: the least of its affinity mask
// and the CPU quotas of its cgroups, rounded up. `root` stands for "/".
int CpuLimit(const std::string& root = "");

// How many more bytes its cgroups let this process keep in memory. File caches
// count as free.
int64_t MemoryHeadroom(const std::string& root = "");

// The most tasks that its cgroups allow, or INT64_MAX.
int64_t TaskLimit(const std::string& root = "");

}  // namespace muster

#endif  // MUSTER_CORE_BASE_PROCESS_H_
