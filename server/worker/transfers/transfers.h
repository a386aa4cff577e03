#ifndef MUSTER_SERVER_WORKER_TRANSFERS_TRANSFERS_H_
#define MUSTER_SERVER_WORKER_TRANSFERS_TRANSFERS_H_

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/dispatch/async_work.h"
#include "core/io/event_loop.h"
#include "core/transport/control/mesh.h"
#include "core/transport/control/transfer_frame.h"
#include "server/worker/ranks/rank_connection.h"
#include "server/worker/reporting/work_log.h"
#include "server/worker/transfers/mailbox.h"

namespace muster {

// The sends and receives of a generation's local ranks. Event loop only.
//
// They move in chunks, as TransferFrame describes, also between two local
// ranks. So they hold no thread and wait for no collective, and one that is
// unmatched takes nothing that another needs.
class Transfers {
 public:
  struct Setting {
    EventLoop& loop;
    Mesh& mesh;
    const WorkSetting& works;
    const v1::Generation& generation;
    // By local position.
    const std::vector<RankConnection*>& members;
    WorkLog& log;
    // Ends the generation. It is the last thing that a call does.
    std::function<void(const v1::Fault&)> fail;
    // The same for a transfer that nothing has matched within its timeout, but
    // later.
    std::function<void(const v1::Fault&, absl::Duration)> time_out;
    // There is something new in the log.
    std::function<void()> logged;
  };

  explicit Transfers(Setting setting);

  bool empty() const { return pending_ == 0; }
  bool HasPending(size_t local) const { return !ranks_[local].pending.empty(); }

  void Add(size_t local, std::unique_ptr<Submission> work);
  // An error is the peer's.
  absl::Status OnFrame(int peer, absl::string_view bytes);

  // These ranks have gone with nothing pending, which fails the transfers that
  // wait for them, now or later.
  void OnGone(const std::vector<int>& ranks, const v1::Fault& departure);

  // Fails the generation for a transfer that is overdue. Otherwise returns the
  // next deadline.
  absl::Time CheckDeadlines(absl::Duration group_timeout);
  // Treats a transfer as overdue after `timeout`, if it is pending.
  void Expire(size_t local, int64_t number, absl::Duration timeout);

  // Shows the first few that are pending.
  void AddTo(v1::Report& report) const;
  // Visits a rank's oldest unmatched transfer with each of the first few peers:
  // the work, its number, and the peer or kNone.
  void VisitUnmatched(
      size_t local,
      absl::FunctionRef<void(const Submission&, int64_t, int)> visit) const;
  // Drops all as failed. No later call has an effect.
  void Close();

 private:
  struct Transfer {
    bool sends() const {
      return !work->call.operands.empty() &&
             Reads(work->call.operands[0].access);
    }
    int64_t tag() const { return work->call.scalars[1]; }

    std::unique_ptr<Submission> work;
    // The other rank; kNone while any will do.
    int peer;
    bool matched = false;
    absl::Time match_time;
    // Of a matched receive: the send, the output, and how many elements were
    // asked for and have come.
    int64_t send_number = 0;
    Operand output;
    int64_t requested = 0;
    int64_t arrived = 0;
  };

  struct Lane {
    int64_t number;
    TransferFrame::Header pull;
    // Whether the chunk is in its slot, for the rank to copy out.
    bool filled = false;
  };

  struct LocalRank {
    // By number.
    std::map<int64_t, Transfer> pending;
    int64_t submitted = 0;
    Mailbox mailbox;
    // By source, the matched receives with more to ask for. Sources take turns,
    // and so do the receives of each.
    std::map<int, std::deque<int64_t>> pulling;
    int last_source = kNone;
    std::array<std::optional<Lane>, kTransferLanes> lanes;
    // The pulls for its staged sends that wait for a slot, and the slots in
    // use.
    std::deque<TransferFrame::Header> unfetched;
    std::array<bool, kTransferLanes> fetching = {};
  };

  void Send(const TransferFrame& frame);
  absl::Status Handle(const TransferFrame& frame);
  absl::Status OnOffer(size_t local, const TransferFrame& frame);
  absl::Status OnPull(size_t local, const TransferFrame::Header& pull);
  absl::Status OnChunk(size_t local, const TransferFrame& frame);
  void Match(size_t local, int64_t number, const Offer& offer);
  bool Pull(size_t local, uint32_t lane);
  void Fetch(size_t local, uint32_t lane);
  void Succeed(size_t local, int64_t number);

  void Listen(int worker);
  void TellOfDeparture(int worker, int rank);
  void CheckPeerIsThere(const Transfer& transfer);
  v1::Fault Blame(size_t local, const Transfer& transfer, v1::Fault::Kind kind,
                  const std::vector<int>& ranks, absl::string_view cause) const;
  // Ends each entry: moves a bounded amount of data, and acts on a fault.
  void Proceed();

  const Setting setting_;
  const Layout& layout_;
  std::vector<LocalRank> ranks_;
  size_t pending_ = 0;
  // The local ranks that may have a lane or a slot to use.
  std::set<size_t> busy_;
  // The workers that tell this one of departures, and those that it tells.
  std::set<int> informants_;
  std::set<int> listeners_;
  std::map<int, std::shared_ptr<const v1::Fault>> gone_;
  std::optional<v1::Fault> fault_;
  bool closed_ = false;
  EventLoop::Timer resume_timer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_TRANSFERS_TRANSFERS_H_
