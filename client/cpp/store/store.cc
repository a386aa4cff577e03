#include "muster/store.h"

#include "client/cpp/common/coordinator_client.h"
#include "client/cpp/common/launchers.h"
#include "client/cpp/store/fast_read_stream.h"
#include "client/cpp/store/undo_queue.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/secret.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "muster/v1/store.grpc.pb.h"
#include "rpc/rpc.h"

namespace muster {
namespace {

using Stub = v1::Store::Stub;

template <typename Request>
Request ForKey(const std::string& key) {
  Request request;
  request.set_key(key);
  return request;
}

template <typename Request>
Request ForValue(const std::string& key, const std::string& value) {
  auto request = ForKey<Request>(key);
  request.set_value(value);
  return request;
}

template <typename Request>
Request ForKeys(const std::vector<std::string>& keys) {
  Request request;
  request.mutable_keys()->Assign(keys.begin(), keys.end());
  return request;
}

v1::QueueReturnRequest ForReceipt(const std::string& job,
                                  const std::string& key,
                                  const std::string& receipt) {
  auto request = ForKey<v1::QueueReturnRequest>(key);
  request.set_job(job);
  request.set_pop_request_id(receipt);
  return request;
}

// Rejects requests that the coordinator could not parse: keys that are not
// UTF-8, and messages that are too large.
template <typename Request>
absl::Status CheckSendable(const Request& request) {
  absl::Status status;
  const auto check = [&](const std::string& key) {
    if (!IsUtf8(key)) status = Invalid("key ", Quoted(key), " is not UTF-8");
  };
  if constexpr (requires { request.key(); }) check(request.key());
  if constexpr (requires { request.prefix(); }) check(request.prefix());
  if constexpr (requires { request.keys(); })
    std::for_each(request.keys().begin(), request.keys().end(), check);
  if constexpr (requires { request.entries(); }) {
    for (const v1::KeyValue& entry : request.entries()) check(entry.key());
  }
  if (request.ByteSizeLong() > kMaxMessageBytes)
    return Invalid("the request has ", request.ByteSizeLong(),
                   " bytes; the limit is ", kMaxMessageBytes);
  return status;
}

// The coordinator stores replies by id. Ids start with the time, so ids from
// the same moment sort together and a commit writes fewer database pages.
std::string NewRequestId() {
  return absl::StrCat(absl::ToUnixMillis(Now()), "-", RandomId());
}

// The coordinator keeps a reply for longer than this.
constexpr absl::Duration kSureToBeKept = absl::Minutes(9);

constexpr auto kNothing = [](const auto&) { return true; };
constexpr auto kValue = [](auto& response) {
  return std::move(*response.mutable_value());
};

}  // namespace

absl::StatusOr<Store> Store::Connect(const StoreOptions& options) {
  Store store;
  MUSTER_ASSIGN_OR_RETURN(
      store.client_, CoordinatorClient::Create(options.coordinator,
                                               options.token, options.tls));
  MUSTER_ASSIGN_OR_RETURN(store.job_, JobOrEnv(options.job));
  MUSTER_RETURN_IF_ERROR(CheckName("job", store.job_));
  store.fast_reads_ =
      ForkGuard::Share(std::make_unique<FastReadStream>(store.client_));
  store.undo_queue_ = std::make_shared<UndoQueue>();
  store.timeout_ = options.timeout;
  return store;
}

Store Store::WithTimeout(absl::Duration timeout) const {
  Store store = *this;
  store.timeout_ = timeout;
  return store;
}

Store Store::WithCancellation(std::function<bool()> cancelled) const {
  Store store = *this;
  store.cancelled_ = std::move(cancelled);
  return store;
}

template <typename Method, typename Request, typename Pick>
auto Store::Call(Method method, Request request, Pick pick,
                 absl::Duration timeout, Cancellation& cancellation) const {
  request.set_job(job_);
  if constexpr (requires { request.request_id(); }) {
    if (request.request_id().empty()) request.set_request_id(NewRequestId());
  }
  const absl::Status sendable = CheckSendable(request);
  auto response = sendable.ok() ? client_->Call(method, std::move(request),
                                                timeout, cancellation)
                                : sendable;
  using Result = absl::StatusOr<decltype(pick(*response))>;
  return response.ok() ? Result(pick(*response)) : Result(response.status());
}

template <typename Method, typename Request, typename Pick>
auto Store::Call(Method method, Request request, Pick pick) const {
  Cancellation cancellation(cancelled_);
  return Call(method, std::move(request), pick, timeout_, cancellation);
}

absl::Status Store::Set(const std::string& key,
                        const std::string& value) const {
  return Call(&Stub::AsyncSet, ForValue<v1::SetRequest>(key, value), kNothing)
      .status();
}

absl::StatusOr<std::string> Store::Get(const std::string& key) const {
  Cancellation cancellation(cancelled_);
  if (std::vector<std::string> values = Peek({key}, cancellation);
      !values.empty())
    return std::move(values[0]);
  return Call(&Stub::AsyncGet, ForKey<v1::GetRequest>(key), kValue, timeout_,
              cancellation);
}

absl::StatusOr<int64_t> Store::Add(const std::string& key,
                                   int64_t amount) const {
  auto request = ForKey<v1::AddRequest>(key);
  request.set_amount(amount);
  return Call(&Stub::AsyncAdd, std::move(request),
              std::mem_fn(&v1::AddResponse::value));
}

absl::StatusOr<std::string> Store::CompareSet(
    const std::string& key, const std::string& expected,
    const std::string& desired) const {
  auto request = ForKey<v1::CompareSetRequest>(key);
  request.set_expected(expected);
  request.set_desired(desired);
  return Call(&Stub::AsyncCompareSet, std::move(request), kValue);
}

absl::Status Store::Append(const std::string& key,
                           const std::string& value) const {
  return Call(&Stub::AsyncAppend, ForValue<v1::AppendRequest>(key, value),
              kNothing)
      .status();
}

absl::StatusOr<bool> Store::Delete(const std::string& key) const {
  return Call(&Stub::AsyncDelete, ForKey<v1::DeleteRequest>(key),
              std::mem_fn(&v1::DeleteResponse::deleted));
}

absl::StatusOr<bool> Store::Check(const std::vector<std::string>& keys) const {
  return Call(&Stub::AsyncCheck, ForKeys<v1::CheckRequest>(keys),
              std::mem_fn(&v1::CheckResponse::present));
}

absl::Status Store::Wait(const std::vector<std::string>& keys) const {
  return Call(&Stub::AsyncWait, ForKeys<v1::WaitRequest>(keys), kNothing)
      .status();
}

absl::StatusOr<std::vector<std::string>> Store::MultiGet(
    const std::vector<std::string>& keys) const {
  Cancellation cancellation(cancelled_);
  if (std::vector<std::string> values = Peek(keys, cancellation);
      !values.empty())
    return values;
  return Call(
      &Stub::AsyncMultiGet, ForKeys<v1::MultiGetRequest>(keys),
      [](const v1::MultiGetResponse& response) {
        return std::vector<std::string>(response.values().begin(),
                                        response.values().end());
      },
      timeout_, cancellation);
}

std::vector<std::string> Store::Peek(
    const std::vector<std::string>& keys) const {
  Cancellation cancellation(cancelled_);
  return Peek(keys, cancellation);
}

std::vector<std::string> Store::Peek(const std::vector<std::string>& keys,
                                     Cancellation& cancellation) const {
  auto request = ForKeys<v1::PeekRequest>(keys);
  request.set_job(job_);
  // A bad timeout is refused whether or not the keys are there.
  if (!CheckSendable(request).ok() ||
      !CoordinatorClient::CheckCallTimeout(timeout_).ok())
    return {};
  v1::PeekResponse response = fast_reads_->Ask(request, cancellation);
  return {std::make_move_iterator(response.mutable_values()->begin()),
          std::make_move_iterator(response.mutable_values()->end())};
}

absl::Status Store::MultiSet(
    const std::vector<std::pair<std::string, std::string>>& entries) const {
  v1::MultiSetRequest request;
  for (const auto& [key, value] : entries)
    *request.add_entries() = ForValue<v1::KeyValue>(key, value);
  return Call(&Stub::AsyncMultiSet, std::move(request), kNothing).status();
}

absl::StatusOr<int64_t> Store::Count() const {
  return Call(&Stub::AsyncCount, v1::CountRequest(),
              std::mem_fn(&v1::CountResponse::count));
}

absl::StatusOr<std::vector<std::string>> Store::List(
    const std::string& prefix) const {
  v1::ListRequest request;
  request.set_job(job_);
  request.set_prefix(prefix);
  MUSTER_RETURN_IF_ERROR(CheckSendable(request));
  Cancellation cancellation(cancelled_);
  MUSTER_ASSIGN_OR_RETURN(
      const v1::ListResponse all,
      client_->ListAll(&Stub::AsyncList, request, timeout_, cancellation));
  return std::vector<std::string>(all.keys().begin(), all.keys().end());
}

absl::Status Store::QueuePush(const std::string& key,
                              const std::string& value) const {
  return Call(&Stub::AsyncQueuePush, ForValue<v1::QueuePushRequest>(key, value),
              kNothing)
      .status();
}

absl::StatusOr<std::string> Store::QueuePop(const std::string& key,
                                            bool block) const {
  MUSTER_ASSIGN_OR_RETURN(Popped popped, QueuePopWithReceipt(key, block));
  return std::move(popped.value);
}

absl::StatusOr<Store::Popped> Store::QueuePopWithReceipt(const std::string& key,
                                                         bool block) const {
  Cancellation cancellation(cancelled_);
  const absl::Duration left = undo_queue_->Await(timeout_, cancellation);
  MUSTER_RETURN_IF_ERROR(cancellation.status());
  std::string receipt = NewRequestId();
  auto request = ForKey<v1::QueuePopRequest>(key);
  request.set_block(block);
  request.set_request_id(receipt);
  absl::StatusOr<std::string> value = Call(
      &Stub::AsyncQueuePop, std::move(request), kValue, left, cancellation);
  if (value.ok()) return Popped{*std::move(value), std::move(receipt)};
  // The coordinator may have taken a value whose reply did not get here.
  if (absl::IsCancelled(value.status()) || absl::IsUnavailable(value.status()))
    undo_queue_->Start(
        [client = client_,
         undo = ForReceipt(job_, key, receipt)](absl::Duration timeout) {
          const absl::Time start = Now();
          const auto reply = client->Call(&Stub::QueueReturn, undo, timeout);
          if (reply.ok() && !reply->returned() && Now() > start + kSureToBeKept)
            Log(LogLevel::kWarning, "an interrupted pop of queue ",
                Quoted(undo.key()),
                " was withdrawn so late that the coordinator may have "
                "forgotten it; if it took a value, that value is lost");
          return reply.status();
        });
  return value.status();
}

absl::Status Store::QueueReturn(const std::string& key,
                                const std::string& receipt) const {
  if (!IsUtf8(receipt)) return Invalid(Quoted(receipt), " is not a receipt");
  MUSTER_ASSIGN_OR_RETURN(
      const bool returned,
      Call(&Stub::AsyncQueueReturn, ForReceipt(job_, key, receipt),
           std::mem_fn(&v1::QueueReturnResponse::returned)));
  if (returned) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("the coordinator has no value for receipt ", Quoted(receipt),
                   ", which may have expired; push the value to queue ",
                   Quoted(key), " instead"));
}

absl::StatusOr<int64_t> Store::QueueLength(const std::string& key) const {
  return Call(&Stub::AsyncQueueLength, ForKey<v1::QueueLengthRequest>(key),
              std::mem_fn(&v1::QueueLengthResponse::length));
}

absl::Status Store::Barrier(const std::string& key, int64_t size) const {
  auto request = ForKey<v1::BarrierRequest>(key);
  request.set_size(size);
  return Call(&Stub::AsyncBarrier, std::move(request), kNothing).status();
}

absl::Status Store::Watch(
    const std::string& prefix,
    const std::function<bool(const Change&)>& visit) const {
  v1::WatchRequest request;
  request.set_job(job_);
  request.set_prefix(prefix);
  MUSTER_RETURN_IF_ERROR(CheckSendable(request));
  return client_->Stream(
      &Stub::AsyncWatch, request, timeout_,
      [&](const v1::WatchResponse& message) {
        if (message.has_revision())
          request.set_after_revision(message.revision());
        return std::all_of(
            message.changes().begin(), message.changes().end(),
            [&](const v1::KeyChange& change) {
              return visit({change.key(),
                            change.deleted() ? std::nullopt
                                             : std::optional(change.value()),
                            change.revision()});
            });
      },
      Cancellation(cancelled_));
}

}  // namespace muster
