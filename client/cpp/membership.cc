#include "client/cpp/membership.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/waiting.h"
#include "core/channel/packet_socket.h"
#include "core/work/fault.h"

namespace muster {
namespace {

// How often the worker is looked at, with works pending and with none.
constexpr absl::Duration kBusyInterval = absl::Milliseconds(250);
constexpr absl::Duration kIdleInterval = absl::Seconds(1);
// A worker that owes an overdue answer counts as frozen after this silence.
constexpr absl::Duration kFrozenAfter = absl::Seconds(2);

// A rank that waits for a larger work leaves its core to the worker at once.
constexpr int64_t kMaxPolledBytes = int64_t{512} << 10;

absl::Status Bind(Call& call, const TensorList& tensors, int rank, int size) {
  for (const Tensor& tensor : tensors) {
    MUSTER_RETURN_IF_ERROR(tensor.Check());
    call.operands.push_back({.dtype = tensor.dtype(), .shape = tensor.shape()});
  }
  MUSTER_RETURN_IF_ERROR(call.Bind(rank, size));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (Writes(call.operands[i].access) && tensors[i].repeats_elements())
      return Invalid("an output has a stride of 0");
  }
  return absl::OkStatus();
}

}  // namespace

class Membership::PendingWork final : public WorkState, public PlacedCall {
 public:
  PendingWork(Identity identity, std::shared_ptr<Membership> membership,
              Call call, TensorList tensors)
      : WorkState(std::move(identity)),
        PlacedCall{std::move(call), std::move(tensors)},
        membership_(std::move(membership)) {}

  void Await(absl::Time deadline) override {
    membership_->Await(*this, deadline);
  }
  void Abort() override {
    membership_->Abort(
        absl::StrCat(identity().op_type, " #", identity().sequence_number));
  }

  const absl::Time start = Now();

 private:
  const std::shared_ptr<Membership> membership_;
};

Membership::Membership(Attachment attachment)
    : attachment_(std::move(attachment)),
      shared_(*reinterpret_cast<Channel*>(attachment_.memory->data())),
      loans_(std::make_shared<BufferLoans>(attachment_.socket->fd())),
      reader_(shared_.to_rank),
      writer_(shared_.to_worker),
      placer_(shared_.arena, *loans_) {}

std::shared_ptr<Membership> Membership::Start(Attachment attachment) {
  std::shared_ptr<Membership> membership = ForkGuard::Share(
      std::unique_ptr<Membership>(new Membership(std::move(attachment))));
  absl::MutexLock lock(&membership->leaving_);
  membership->watcher_ = std::thread(&Membership::Watch, membership.get());
  return membership;
}

// Submitting.

Work Membership::Submit(Call call, TensorList tensors, CallSite site) {
  const absl::string_view op_type = call.op->name;
  const auto refuse = [&](const absl::Status& error) {
    return Work::Refused(
        op_type, {error.code(),
                  absl::StrCat(op_type, " in group ", Quoted(attachment_.group),
                               " was not submitted: ", error.message())});
  };
  CallContext context = CallContext::Current().At(site);
  absl::Status status = fork_guard_.Check();
  if (status.ok())
    status = Bind(call, tensors, attachment_.joined.rank(),
                  attachment_.joined.size());
  if (status.ok()) status = context.Check();
  if (!status.ok()) return refuse(status);

  absl::MutexLock lock(&mutex_);
  if (pending_.size() >= kMaxWorksInFlight) {
    return refuse(absl::ResourceExhaustedError(
        absl::StrCat(kMaxWorksInFlight, " works are in flight already")));
  }
  WorkState::Identity identity = {op_type, next_sequence_number_++,
                                  call.source_rank(), std::move(context)};
  auto work =
      std::make_shared<PendingWork>(std::move(identity), shared_from_this(),
                                    std::move(call), std::move(tensors));
  if (end_.has_value()) {
    work->Finish(ErrorOf(*work, *end_), absl::ZeroDuration());
  } else {
    pending_.push_back(work);
    Pump();
  }
  return Work(std::move(work));
}

void Membership::Pump() {
  // A later work must not overtake the packet that aborts or leaves.
  for (;
       !quitting_ && sent_ < pending_.size() && placer_.Place(*pending_[sent_]);
       ++sent_) {
    const PendingWork& work = *pending_[sent_];
    descriptor_.clear();
    EncodeDescriptor(work.identity().sequence_number, work.call,
                     work.placements, work.identity().context, descriptor_);
    writer_.Add(kSubmitRecord, descriptor_);
  }
  if (writer_.Flush()) RingWorker();
}

void Membership::RingWorker() {
  // If the socket is full, what fills it wakes the worker just as well.
  if (shared_.worker_awake == 0 && shared_.worker_awake.exchange(1) == 0)
    SendPacket(attachment_.socket->fd(), wire::v1::RankPacket());
}

void Membership::Tell(wire::v1::RankPacket packet) {
  absl::MutexLock lock(&mutex_);
  if (end_.has_value() || quitting_) return;
  quitting_ = packet.has_abort() || packet.has_leave();
  // A later packet of the same kind makes an earlier one pointless.
  std::erase_if(unsent_, [&](const wire::v1::RankPacket& earlier) {
    return earlier.packet_case() == packet.packet_case();
  });
  if (!unsent_.empty() || !SendPacket(attachment_.socket->fd(), packet))
    unsent_.push_back(std::move(packet));
}

absl::Status Membership::SetTimeout(absl::Duration timeout) {
  MUSTER_RETURN_IF_ERROR(fork_guard_.Check());
  MUSTER_RETURN_IF_ERROR(CheckTimeout(timeout));
  shared_.timeout_ns = absl::ToInt64Nanoseconds(timeout);
  wire::v1::RankPacket packet;
  *packet.mutable_set_options()->mutable_timeout() = ToProto(timeout);
  Tell(std::move(packet));
  return absl::OkStatus();
}

void Membership::Abort(absl::string_view reason) {
  if (fork_guard_.in_child()) return;
  wire::v1::RankPacket packet;
  packet.mutable_abort()->set_reason(Printable(reason));
  Tell(std::move(packet));
}

void Membership::Leave() {
  if (fork_guard_.in_child()) return;
  wire::v1::RankPacket packet;
  packet.mutable_leave();
  Tell(std::move(packet));
  absl::MutexLock lock(&leaving_);
  if (watcher_.joinable()) watcher_.join();
}

// Completing.

void Membership::Await(PendingWork& work, absl::Time deadline) {
  if (const absl::Status status = fork_guard_.Check(); !status.ok())
    return work.Finish(status, absl::ZeroDuration());
  const bool polls = work.call.bytes() <= kMaxPolledBytes;
  ++shared_.waiters;
  uint32_t seen = shared_.events;
  Reap();
  for (Spinner spinner; !work.completed() && Now() < deadline;) {
    if (const uint32_t events = shared_.events; events != seen) {
      seen = events;
      Reap();
      spinner.Reset();
    } else if (!polls || !spinner.Spin()) {
      ++shared_.sleepers;
      FutexWait(shared_.events, seen, deadline);
      --shared_.sleepers;
    }
  }
  // The worker rang no doorbell while this thread counted as waiting.
  --shared_.waiters;
  if (shared_.events != seen) Reap();
}

void Membership::Reap() {
  absl::MutexLock reaping(&reaping_);
  if (ended_.HasBeenNotified()) return;
  const absl::Status status =
      [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(reaping_) -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(const bool filled, reader_.Fill());
    if (filled && reader_.TakeStalled()) RingWorker();
    while (true) {
      MUSTER_ASSIGN_OR_RETURN(const std::optional<Record> record,
                              reader_.Next(kMaxRecordBytes));
      if (!record.has_value()) return absl::OkStatus();
      MUSTER_RETURN_IF_ERROR(Handle(*record));
    }
  }();
  if (!status.ok()) {
    End(MakeFault(v1::Fault::KIND_BROKEN, {attachment_.joined.rank()},
                  absl::StrCat("the channel to the worker is damaged: ",
                               status.message())),
        /*worker_has_let_go=*/false);
  }
  absl::MutexLock lock(&mutex_);
  if (!end_.has_value() && (sent_ < pending_.size() || writer_.has_backlog()))
    Pump();
}

absl::Status Membership::Handle(const Record& record) {
  ByteReader reader(record.body);
  if (record.type == kCopyRecord) return Copy(reader.Get<CopyOrder>());
  if (record.type == kSuccessRecord) return Complete(reader.Get<Success>());
  v1::Fault fault;
  if (record.type != kEndRecord ||
      !fault.ParseFromString(std::string(record.body)))
    return Invalid("a record is malformed");
  End(fault, /*worker_has_let_go=*/true);
  return absl::OkStatus();
}

absl::Status Membership::Copy(const CopyOrder& order) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (sent_ == 0 ||
      order.work_id !=
          static_cast<uint64_t>(pending_.front()->identity().sequence_number) ||
      order.tensor >= pending_.front()->tensors.size()) {
    return Invalid("a copy is ordered for an unknown tensor");
  }
  // Only the holder of `reaping_` removes a work.
  const Tensor& tensor = pending_.front()->tensors[order.tensor];
  lock.Release();
  if (order.first_element < 0 || order.elements < 0 ||
      order.elements > tensor.count() - order.first_element ||
      order.window_offset < 0 ||
      order.window_offset >
          Stager::kWindowBytes - order.elements * SizeOf(tensor.dtype())) {
    return Invalid("a copy is out of range");
  }
  if (order.into_window != 0) {
    tensor.Pack(order.first_element, order.elements,
                shared_.window + order.window_offset);
  } else {
    tensor.Unpack(order.first_element, order.elements,
                  shared_.window + order.window_offset);
  }
  ++shared_.copies_done;
  if (shared_.kernel_asleep != 0) FutexWakeAll(shared_.copies_done);
  return absl::OkStatus();
}

absl::Status Membership::Complete(const Success& success) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (sent_ == 0 ||
      success.work_id !=
          static_cast<uint64_t>(pending_.front()->identity().sequence_number))
    return Invalid("an unknown work succeeded");
  if (!pending_.front()->BuffersAreCurrent()) {
    lock.Release();
    End(BlameWorker(v1::Fault::KIND_TIMEOUT,
                    "was frozen until a buffer was taken from it"),
        /*worker_has_let_go=*/false);
    return absl::OkStatus();
  }
  const std::shared_ptr<PendingWork> work = std::move(pending_.front());
  pending_.pop_front();
  --sent_;
  TensorList outputs = placer_.Collect(*work);
  lock.Release();
  work->tensors.clear();
  work->buffers.clear();
  work->Finish(std::move(outputs), absl::Nanoseconds(success.duration_ns));
  return absl::OkStatus();
}

absl::Status Membership::ErrorOf(const PendingWork& work,
                                 const v1::Fault& fault) const {
  return WorkError(work.identity().op_type, work.identity().sequence_number,
                   attachment_.group, attachment_.joined.generation(), fault);
}

void Membership::End(const v1::Fault& fault, bool worker_has_let_go) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (end_.has_value()) return;
  end_ = fault;
  const std::deque<std::shared_ptr<PendingWork>> failed =
      std::exchange(pending_, {});
  sent_ = 0;
  lock.Release();
  // The worker sees this as a death if it did not end the generation itself,
  // and the watching thread wakes.
  shutdown(attachment_.socket->fd().get(), SHUT_RDWR);

  absl::flat_hash_set<SharedBuffer*> remapped;
  for (const auto& work : failed) {
    for (const auto& [buffer, id] : work->buffers) {
      if (worker_has_let_go || !remapped.insert(buffer.get()).second) continue;
      if (const absl::Status status = buffer->Remap(); !status.ok())
        Log(LogLevel::kError,
            "a frozen worker may still write to a buffer: ", status.message());
    }
  }
  for (const auto& work : failed) {
    work->buffers.clear();
    work->Finish(ErrorOf(*work, fault), Now() - work->start);
  }
  ended_.Notify();
  ++shared_.events;
  FutexWakeAll(shared_.events);
}

// Watching.

void Membership::Watch() {
  const Fd& socket = attachment_.socket->fd();
  // Since when a ping has had no answer.
  absl::Time asked = absl::InfiniteFuture();
  absl::Duration interval = kBusyInterval;
  while (true) {
    shared_.bell_armed = 1;
    Reap();
    if (ended_.HasBeenNotified()) break;
    pollfd readable = {socket.get(), POLLIN};
    poll(&readable, 1, PollTimeout(Now() + interval));

    wire::v1::WorkerPacket packet;
    Fd unused;
    const absl::StatusOr<bool> received = ReceivePacket(socket, packet, unused);
    if (!received.ok()) {
      GiveUp(v1::Fault::KIND_DEAD, "died",
             /*worker_has_let_go=*/absl::IsUnavailable(received.status()));
    } else if (const auto ping = *received ? std::nullopt : Reminder();
               !ping.has_value()) {
      asked = absl::InfiniteFuture();
    } else if (asked == absl::InfiniteFuture()) {
      asked = Now();
      SendPacket(socket, *ping);
    } else if (Now() - asked > kFrozenAfter) {
      GiveUp(v1::Fault::KIND_TIMEOUT, "does not answer",
             /*worker_has_let_go=*/false);
    }

    loans_->Flush();
    absl::MutexLock lock(&mutex_);
    while (!unsent_.empty() && SendPacket(socket, unsent_.front()))
      unsent_.pop_front();
    interval = pending_.empty() && !quitting_ ? kIdleInterval : kBusyInterval;
  }
  loans_->Close();
}

std::optional<wire::v1::RankPacket> Membership::Reminder() {
  const absl::Time now = Now();
  absl::MutexLock lock(&mutex_);
  wire::v1::RankPacket packet;
  wire::v1::RankPacket::Ping& ping = *packet.mutable_ping();
  bool overdue = quitting_;
  for (const auto& work : pending_) {
    const std::optional<absl::Duration>& own = work->call.timeout;
    if (work->start + own.value_or(timeout()) > now) continue;
    overdue = true;
    if (!own.has_value()) continue;
    ping.set_overdue_work(work->identity().sequence_number);
    *ping.mutable_timeout() = ToProto(*own);
  }
  return overdue ? std::optional(std::move(packet)) : std::nullopt;
}

v1::Fault Membership::BlameWorker(v1::Fault::Kind kind,
                                  absl::string_view what) const {
  const wire::v1::WorkerPacket::Joined& joined = attachment_.joined;
  return MakeFault(kind,
                   {joined.local_ranks().begin(), joined.local_ranks().end()},
                   absl::StrCat("this rank's worker, ", Quoted(joined.worker()),
                                ", ", what));
}

void Membership::GiveUp(v1::Fault::Kind kind, absl::string_view what,
                        bool worker_has_let_go) {
  // What the worker has finished still counts.
  Reap();
  absl::MutexLock reaping(&reaping_);
  End(BlameWorker(kind, what), worker_has_let_go);
}

}  // namespace muster
