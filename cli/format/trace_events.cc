#include "cli/format/trace_events.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/proto_time.h"
#include "core/work/fault.h"

namespace muster {
namespace {

using Event = wire::v1::Trace::Event;
using Offsets = std::map<std::string, absl::Duration>;

// Returns the offset to add to each worker's times. A collective starts running
// at about the same moment on all its workers, so the differences between their
// start times show how their clocks differ.
Offsets AlignClocks(const std::vector<v1::WorkRecord>& works) {
  // For each collective, when it started on each worker.
  std::map<std::pair<std::string, int64_t>, std::map<std::string, absl::Time>>
      starts;
  for (const v1::WorkRecord& work : works) {
    if (work.has_ran() && !work.transfer())
      starts[{work.generation_id(), work.sequence_number()}][work.worker()] =
          FromProto(work.submit_time()) + FromProto(work.duration()) -
          FromProto(work.ran());
  }
  Offsets offsets;
  // Each pass computes offsets for the workers that share a collective with a
  // worker whose offset is known. If there are no such workers, it gives one of
  // the remaining workers an offset of zero.
  while (!starts.empty()) {
    std::map<std::string, std::vector<absl::Duration>> samples;
    std::erase_if(starts, [&](const auto& collective) {
      const auto& times = collective.second;
      const auto known = std::find_if(
          times.begin(), times.end(),
          [&](const auto& time) { return offsets.contains(time.first); });
      if (known == times.end()) return false;
      for (const auto& [worker, time] : times) {
        if (!offsets.contains(worker))
          samples[worker].push_back(known->second + offsets.at(known->first) -
                                    time);
      }
      return true;
    });
    for (auto& [worker, list] : samples) {
      std::sort(list.begin(), list.end());
      offsets[worker] = list[list.size() / 2];
    }
    if (samples.empty() && !starts.empty())
      offsets[starts.begin()->second.begin()->first] = absl::ZeroDuration();
  }
  return offsets;
}

class Tracer {
 public:
  // Works must be added in the order of their start times. Times are in
  // microseconds.
  void Add(const v1::WorkRecord& work, double start, double end) {
    // Perfetto treats pid 0 as the idle task.
    const int pid = work.top_rank() + 1;
    if (!tracks_.contains(pid))
      Name("process_name", pid, 0,
           absl::StrCat("rank ", work.top_rank(), " on ", work.worker()));
    std::vector<Track>& tracks = tracks_[pid][work.group()];
    auto track = std::find_if(
        tracks.begin(), tracks.end(),
        [&](const Track& each) { return each.busy_until <= start; });
    if (track == tracks.end()) {
      track = tracks.insert(track, {++last_tid_});
      Name("thread_name", pid, track->tid, work.group());
    }
    track->busy_until = end;
    Describe(work, Slice(work.operator_() + Suffix(work), pid, track->tid,
                         start, end));
    if (!work.has_ran()) return;
    const double turn = start + Micros(work.queued());
    const double run = turn + Micros(work.waited());
    if (turn > start) Slice("queued", pid, track->tid, start, turn);
    Slice("waiting", pid, track->tid, turn, run);
    Slice("running", pid, track->tid, run, end);
  }

  wire::v1::Trace Take() { return std::move(trace_); }

 private:
  struct Track {
    int tid;
    double busy_until = 0;
  };

  static double Micros(const google::protobuf::Duration& duration) {
    return absl::ToDoubleMicroseconds(FromProto(duration));
  }

  static const char* Suffix(const v1::WorkRecord& work) {
    return work.state() == v1::WorkRecord::STATE_SUCCEEDED ? ""
           : work.state() == v1::WorkRecord::STATE_FAILED  ? " (failed)"
                                                           : " (pending)";
  }

  static void Describe(const v1::WorkRecord& work, Event& event) {
    auto& args = *event.mutable_args();
    for (const auto& [key, value] : work.context().labels())
      args["label " + key] = value;
    args["signature"] = work.signature();
    args["generation"] = absl::StrCat(work.generation());
    args["sequence number"] = absl::StrCat(work.sequence_number());
    args["bytes"] = absl::StrCat(work.bytes());
    args["call site"] = work.context().call_site();
    if (!work.context().trace_id().empty())
      args["trace id"] = work.context().trace_id();
    if (work.has_fault()) args["error"] = DescribeFault(work.fault());
  }

  Event& AddEvent(const std::string& name, const char* phase, int pid,
                  int tid) {
    Event& event = *trace_.add_trace_events();
    event.set_name(name);
    event.set_ph(phase);
    event.set_pid(pid);
    event.set_tid(tid);
    return event;
  }

  // Uses whole microseconds. Otherwise rounding could make a phase extend past
  // the end of its work, and Perfetto would drop it.
  Event& Slice(const std::string& name, int pid, int tid, double start,
               double end) {
    Event& event = AddEvent(name, "X", pid, tid);
    event.set_ts(std::floor(start));
    event.set_dur(std::floor(end) - event.ts());
    return event;
  }

  void Name(const char* what, int pid, int tid, const std::string& name) {
    (*AddEvent(what, "M", pid, tid).mutable_args())["name"] = name;
  }

  wire::v1::Trace trace_;
  // By process and group.
  std::map<int, std::map<std::string, std::vector<Track>>> tracks_;
  // Larger than any pid, because Perfetto treats a thread whose tid equals its
  // pid as the main thread.
  int last_tid_ = 100'000;
};

}  // namespace

wire::v1::Trace MakeTrace(std::vector<v1::WorkRecord> works, absl::Time now) {
  Offsets offsets = AlignClocks(works);
  const auto start_of = [&](const v1::WorkRecord& work) {
    return FromProto(work.submit_time()) + offsets[work.worker()];
  };
  std::stable_sort(
      works.begin(), works.end(),
      [&](const auto& a, const auto& b) { return start_of(a) < start_of(b); });
  for (const v1::WorkRecord& work : works)
    now = std::max(now, start_of(work) + FromProto(work.duration()));
  Tracer tracer;
  for (const v1::WorkRecord& work : works) {
    const absl::Time end = work.has_duration()
                               ? start_of(work) + FromProto(work.duration())
                           : work.has_fault() ? start_of(work)
                                              : now;
    tracer.Add(work,
               absl::ToDoubleMicroseconds(start_of(work) - start_of(works[0])),
               absl::ToDoubleMicroseconds(end - start_of(works[0])));
  }
  return tracer.Take();
}

}  // namespace muster
