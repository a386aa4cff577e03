#include "cli/format/trace_events.h"

#include "core/base/proto_time.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

// All in milliseconds.
v1::WorkRecord Record(int rank, int64_t sequence_number, int submitted,
                      int waited, int ran) {
  v1::WorkRecord work;
  work.set_operator_("allreduce");
  work.set_state(v1::WorkRecord::STATE_SUCCEEDED);
  work.set_worker(absl::StrCat("w", rank));
  work.set_top_rank(rank);
  work.set_sequence_number(sequence_number);
  *work.mutable_submit_time() = ToProto(absl::FromUnixMillis(submitted));
  *work.mutable_waited() = ToProto(absl::Milliseconds(waited));
  *work.mutable_ran() = ToProto(absl::Milliseconds(ran));
  *work.mutable_duration() = ToProto(absl::Milliseconds(waited + ran));
  return work;
}

template <typename Field>
auto Collect(const wire::v1::Trace& trace, const std::string& name,
             Field field) {
  std::vector<decltype((trace.trace_events(0).*field)())> values;
  for (const auto& event : trace.trace_events()) {
    if (event.name() == name) values.push_back((event.*field)());
  }
  return values;
}

TEST(TraceEventsTest, ClockThatIsAnHourAheadIsSetByTheCollectives) {
  const wire::v1::Trace trace =
      MakeTrace({Record(0, 0, 1000, 20, 5), Record(1, 0, 3'601'020, 0, 5)},
                absl::UnixEpoch());
  EXPECT_THAT(Collect(trace, "allreduce", &wire::v1::Trace::Event::ts),
              ElementsAre(0, 20'000));
  EXPECT_THAT(Collect(trace, "running", &wire::v1::Trace::Event::ts),
              ElementsAre(20'000, 20'000));
}

TEST(TraceEventsTest, WorksThatOverlapGetTracksOfTheirOwn) {
  const std::vector<int> tracks =
      Collect(MakeTrace({Record(0, 0, 0, 5, 5), Record(0, 1, 5, 5, 5),
                         Record(0, 2, 10, 5, 5)},
                        absl::UnixEpoch()),
              "allreduce", &wire::v1::Trace::Event::tid);
  EXPECT_THAT(tracks, ElementsAre(tracks[0], Not(tracks[0]), tracks[0]));
}

}  // namespace
}  // namespace muster
