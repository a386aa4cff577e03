#ifndef MUSTER_CORE_BASE_PROCESS_H_
#define MUSTER_CORE_BASE_PROCESS_H_

#include <cstdint>
#include <string>

namespace muster {

// The value of an environment variable, or "" if it is unset.
std::string GetEnv(const char* name);

std::string HostName();

inline constexpr char kStopped[] = "stopped";
// The state of a process's main thread, such as "running", "sleeping" or
// kStopped. Empty if the process does not exist or is not visible in /proc.
std::string ProcessState(int pid);

// How many cores this process can keep busy: the minimum of its affinity mask
// and the CPU quotas of its cgroups, rounded up. `root` is a directory to use
// in place of "/".
int CpuLimit(const std::string& root = "");

// How many more bytes its cgroups let this process keep in memory. File caches
// count as free.
int64_t MemoryHeadroom(const std::string& root = "");

// The maximum number of tasks that this process's cgroups allow, or INT64_MAX
// if there is no limit.
int64_t TaskLimit(const std::string& root = "");

}  // namespace muster

#endif  // MUSTER_CORE_BASE_PROCESS_H_
