#include "muster/store.h"

#include <memory>

#include "absl/strings/numbers.h"
#include "client/c/boundary.h"
#include "client/cpp/common/launchers.h"
#include "core/base/clock.h"

// NOLINTBEGIN(readability-identifier-naming)
struct muster_store {
  muster::Store store;
};

struct muster_reply {
  int64_t number = 0;
  std::vector<std::string> values;
  std::vector<muster_bytes> views;
};
// NOLINTEND(readability-identifier-naming)

namespace muster {
namespace {

using Arguments = std::vector<std::string>;

bool Takes(int64_t method, size_t count) {
  switch (method) {
    case MUSTER_STORE_SET:
      return count % 2 == 0;
    case MUSTER_STORE_GET:
    case MUSTER_STORE_PEEK:
    case MUSTER_STORE_CHECK:
    case MUSTER_STORE_WAIT:
      return true;
    case MUSTER_STORE_COUNT:
      return count == 0;
    case MUSTER_STORE_APPEND:
    case MUSTER_STORE_QUEUE_PUSH:
    case MUSTER_STORE_QUEUE_RETURN:
    case MUSTER_STORE_POLL:
    case MUSTER_STORE_RETIRE:
      return count == 2;
    case MUSTER_STORE_ATTEND:
      return count == 4;
    case MUSTER_STORE_COMPARE_SET:
      return count == 3;
    case MUSTER_STORE_MEET:
      return count == 1 || count == 2;
    default:
      return count == 1;
  }
}

template <typename T>
absl::Status Put(absl::StatusOr<T> result, muster_reply& reply) {
  MUSTER_RETURN_IF_ERROR(result.status());
  if constexpr (std::is_integral_v<T>) {
    reply.number = *result;
  } else if constexpr (std::is_same_v<T, Store::Meeting>) {
    reply.number = result->rank;
    reply.values = {result->id};
  } else if constexpr (std::is_same_v<T, Store::Popped>) {
    reply.values.push_back(std::move(result->value));
    reply.values.push_back(std::move(result->receipt));
  } else {
    reply.values = {*std::move(result)};
  }
  return absl::OkStatus();
}

absl::Status Set(const Store& store, const Arguments& arguments) {
  std::vector<std::pair<std::string, std::string>> entries;
  for (size_t i = 0; i < arguments.size(); i += 2)
    entries.emplace_back(arguments[i], arguments[i + 1]);
  return store.MultiSet(entries);
}

absl::StatusOr<Store::Meeting> Meet(const Store& store,
                                    const Arguments& arguments, int64_t size) {
  int rank = 0;
  if (size != static_cast<int>(size) ||
      (arguments.size() == 2 && !absl::SimpleAtoi(arguments[1], &rank)))
    return Invalid("the size or the rank is not a number that fits in 32 bits");
  return store.Meet(arguments[0], static_cast<int>(size),
                    arguments.size() == 2 ? std::optional(rank) : std::nullopt);
}

absl::Status Attend(const Store& store, const Arguments& arguments,
                    int64_t last_call, muster_reply& reply) {
  int least = 0;
  int most = 0;
  if (!absl::SimpleAtoi(arguments[2], &least) ||
      !absl::SimpleAtoi(arguments[3], &most))
    return Invalid(
        "the minimum and maximum sizes must be decimal numbers that fit in 32 "
        "bits");
  MUSTER_ASSIGN_OR_RETURN(const Store::Attendance joined,
                          store.Attend(arguments[0], arguments[1], least, most,
                                       absl::Nanoseconds(last_call)));
  reply.number = joined.meeting.rank;
  reply.values = {joined.meeting.id, absl::StrCat(joined.size),
                  joined.member_id};
  return absl::OkStatus();
}

absl::Status Perform(const Store& store, int64_t method,
                     const Arguments& arguments, int64_t number,
                     muster_reply& reply) {
  if (!Takes(method, arguments.size()))
    return Invalid("method ", method, " of the store does not take ",
                   arguments.size(), " arguments");
  switch (method) {
    case MUSTER_STORE_SET:
      return Set(store, arguments);
    case MUSTER_STORE_GET:
      return Put(store.MultiGet(arguments), reply);
    case MUSTER_STORE_PEEK:
      reply.values = store.Peek(arguments);
      return absl::OkStatus();
    case MUSTER_STORE_ADD:
      return Put(store.Add(arguments[0], number), reply);
    case MUSTER_STORE_COMPARE_SET:
      return Put(store.CompareSet(arguments[0], arguments[1], arguments[2]),
                 reply);
    case MUSTER_STORE_APPEND:
      return store.Append(arguments[0], arguments[1]);
    case MUSTER_STORE_DELETE:
      return Put(store.Delete(arguments[0]), reply);
    case MUSTER_STORE_CHECK:
      return Put(store.Check(arguments), reply);
    case MUSTER_STORE_WAIT:
      return store.Wait(arguments);
    case MUSTER_STORE_COUNT:
      return Put(store.Count(), reply);
    case MUSTER_STORE_LIST:
      return Put(store.List(arguments[0]), reply);
    case MUSTER_STORE_QUEUE_PUSH:
      return store.QueuePush(arguments[0], arguments[1]);
    case MUSTER_STORE_QUEUE_POP:
      return Put(store.QueuePop(arguments[0], number != 0), reply);
    case MUSTER_STORE_QUEUE_POP_WITH_RECEIPT:
      return Put(store.QueuePopWithReceipt(arguments[0], number != 0), reply);
    case MUSTER_STORE_QUEUE_RETURN:
      return store.QueueReturn(arguments[0], arguments[1]);
    case MUSTER_STORE_QUEUE_LENGTH:
      return Put(store.QueueLength(arguments[0]), reply);
    case MUSTER_STORE_BARRIER:
      return store.Barrier(arguments[0], number);
    case MUSTER_STORE_MEET:
      return Put(Meet(store, arguments, number), reply);
    case MUSTER_STORE_WAITING:
      return Put(store.WaitingToMeet(arguments[0]), reply);
    case MUSTER_STORE_ATTEND:
      return Attend(store, arguments, number, reply);
    case MUSTER_STORE_POLL:
      return Put(store.Poll(arguments[0], arguments[1]), reply);
    case MUSTER_STORE_RETIRE:
      return store.Retire(arguments[0], arguments[1]);
    default:
      return Invalid("method ", method, " of the store is unknown");
  }
}

}  // namespace
}  // namespace muster

muster_error* muster_find_place(int64_t* rank, int64_t* size) {
  return muster::Attempt([&]() -> absl::Status {
    // PlaceOrEnv() gets 0 for a number that the caller has given. That only
    // keeps it from reading the corresponding variable.
    const auto given = [](int64_t number) {
      return number == -1 ? std::nullopt : std::optional(0);
    };
    MUSTER_ASSIGN_OR_RETURN(const muster::Place place,
                            muster::PlaceOrEnv(given(*rank), given(*size)));
    if (*rank == -1) *rank = place.rank;
    if (*size == -1) *size = place.size;
    return absl::OkStatus();
  });
}

muster_error* muster_store_connect(const char* coordinator, const char* job,
                                   const char* token, muster_store** store) {
  return muster::Attempt([&]() -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(
        muster::Store connected,
        muster::Store::Connect({muster::Text(coordinator), muster::Text(job),
                                muster::Text(token)}));
    *store = new muster_store{std::move(connected)};
    return absl::OkStatus();
  });
}

muster_error* muster_store_call(const muster_store* store, int64_t method,
                                const muster_bytes* arguments, int64_t count,
                                int64_t number, int64_t timeout,
                                muster_reply** reply) {
  return muster_store_call_cancellable(store, method, arguments, count, number,
                                       timeout, nullptr, reply);
}

muster_error* muster_store_call_cancellable(
    const muster_store* store, int64_t method, const muster_bytes* arguments,
    int64_t count, int64_t number, int64_t timeout,
    const volatile int64_t* cancelled, muster_reply** reply) {
  return muster::Attempt([&]() -> absl::Status {
    MUSTER_RETURN_IF_ERROR(muster::CheckList("arguments", arguments, count));
    muster::Arguments copies;
    for (const muster_bytes& bytes : absl::MakeSpan(arguments, count)) {
      MUSTER_RETURN_IF_ERROR(
          muster::CheckList("an argument", bytes.data, bytes.size));
      copies.emplace_back(bytes.data, bytes.data + bytes.size);
    }
    auto result = std::make_unique<muster_reply>();
    const muster::Store limited =
        store->store
            .WithTimeout(timeout == -1 ? muster::kMaxTimeout
                                       : absl::Nanoseconds(timeout))
            .WithCancellation(muster::WatchFlag(cancelled));
    MUSTER_RETURN_IF_ERROR(
        muster::Perform(limited, method, copies, number, *result));
    for (const std::string& value : result->values)
      result->views.push_back({value.data(), std::ssize(value)});
    *reply = result.release();
    return absl::OkStatus();
  });
}

void muster_store_free(muster_store* store) { delete store; }

int64_t muster_reply_number(const muster_reply* reply) { return reply->number; }

int64_t muster_reply_values(const muster_reply* reply,
                            const muster_bytes** values) {
  *values = reply->views.data();
  return std::ssize(reply->views);
}

void muster_reply_free(muster_reply* reply) { delete reply; }
