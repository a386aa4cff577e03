#include "tests/support/store_load.h"

#include <random>

#include "core/base/clock.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace muster {
namespace {

using State = std::optional<std::string>;
using Replay = decltype(Operation::replay);

// A key holds a number, or nothing.
Replay CallOnKey(const Store& store, std::mt19937& random) {
  const std::string value = std::to_string(1 + random() % 9);
  switch (random() % 5) {
    case 0:
      EXPECT_OK(store.Set("key", value));
      return [=](const std::string&) { return value; };
    case 1:
      return [sum = store.Add("key", 1).value()](const std::string& state) {
        return std::stoll("0" + state) + 1 == sum ? State(std::to_string(sum))
                                                  : State();
      };
    case 2: {
      const std::string expected = std::to_string(1 + random() % 9);
      return [=, got = store.CompareSet("key", expected, value).value()](
                 const std::string& state) {
        const std::string after = state == expected ? value : state;
        return got == (after.empty() ? expected : after) ? State(after)
                                                         : State();
      };
    }
    case 3:
      return [deleted = store.Delete("key").value()](const std::string& state) {
        return deleted == !state.empty() ? State("") : State();
      };
    default:
      return [there = store.Check({"key"}).value()](const std::string& state) {
        return there == !state.empty() ? State(state) : State();
      };
  }
}

// A queue holds letters.
Replay CallOnQueue(const Store& store, std::mt19937& random, int& pushed) {
  // Keep the queue short. With a long queue, the linearizability check would
  // have too many orders to try.
  if (pushed == 0) {
    const std::string letter(1, static_cast<char>('a' + random() % 26));
    EXPECT_OK(store.QueuePush("queue", letter));
    ++pushed;
    return [=](const std::string& state) { return state + letter; };
  }
  --pushed;
  return [item = store.QueuePop("queue").value()](const std::string& state) {
    return state.starts_with(item) ? State(state.substr(1)) : State();
  };
}

}  // namespace

StoreLoad::StoreLoad(const std::vector<Store>& clients)
    : on_key_(clients.size()),
      on_queue_(clients.size()),
      calls_(clients.size()) {
  for (size_t client = 0; client < clients.size(); ++client) {
    threads_.emplace_back(
        [this, client, store = clients[client]](const std::stop_token& stop) {
          std::mt19937 random(client);
          for (int pushed = 0; !stop.stop_requested(); ++calls_[client]) {
            const bool queue = random() % 3 == 0;
            const absl::Time start = Now();
            Replay replay = queue ? CallOnQueue(store, random, pushed)
                                  : CallOnKey(store, random);
            (queue ? on_queue_ : on_key_)[client].push_back(
                {start, Now(), std::move(replay)});
          }
        });
  }
}

void StoreLoad::AwaitCalls(int count) const {
  const std::vector<int> before(calls_.begin(), calls_.end());
  for (size_t client = 0; client < before.size(); ++client)
    EXPECT_TRUE(
        Eventually([&] { return calls_[client] >= before[client] + count; }));
}

void StoreLoad::ExpectLinearizable() {
  threads_.clear();
  EXPECT_TRUE(IsLinearizable(on_key_));
  EXPECT_TRUE(IsLinearizable(on_queue_));

  // Verify that the check can fail: remove one call, and then count one twice.
  std::vector<std::vector<Operation>> lost = on_queue_;
  lost[0].erase(lost[0].begin());
  EXPECT_FALSE(IsLinearizable(lost));
  on_queue_[0].insert(on_queue_[0].begin(), Operation(on_queue_[0].front()));
  EXPECT_FALSE(IsLinearizable(on_queue_));
}

}  // namespace muster
