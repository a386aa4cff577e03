#include "core/transport/control/agreement.h"

#include <deque>
#include <random>

#include "tests/support/matchers.h"

namespace muster {
namespace {

// Workers that run a few collectives, at any pace and with envelopes in any
// order.
class Simulation {
 public:
  static constexpr int kCollectives = 4;

  // Worker `odd_one` differs in the last collective, unless it is -1.
  Simulation(int workers, int odd_one)
      : odd_one_(odd_one),
        random_(workers),
        started_(workers),
        checked_(workers) {
    for (int self = 0; self < workers; ++self) {
      workers_.emplace_back(
          self, workers,
          [this, self](int peer, absl::string_view head,
                       absl::string_view tail) {
            in_transit_.push_back({self, peer, absl::StrCat(head, tail)});
            ++sent_;
          });
    }
  }

  // Returns how many envelopes were sent.
  int Run() {
    while (std::count(checked_.begin(), checked_.end(), kCollectives) <
           std::ssize(workers_)) {
      if (!in_transit_.empty() && random_() % 2 == 0) {
        std::swap(in_transit_[random_() % in_transit_.size()],
                  in_transit_.back());
        const Envelope envelope = in_transit_.back();
        in_transit_.pop_back();
        EXPECT_OK(workers_[envelope.to].Receive(envelope.from, envelope.bytes));
      } else {
        Step(static_cast<int>(random_() % workers_.size()));
      }
    }
    return sent_;
  }

 private:
  struct Envelope {
    int from;
    int to;
    std::string bytes;
  };

  static std::string Payload(int worker, int collective) {
    return std::string(size_t{8} * ((worker + collective) % 3),
                       static_cast<char>('a' + worker));
  }

  void Step(int self) {
    Agreement& agreement = workers_[self];
    const int collective = checked_[self];
    if (!agreement.done() || collective == kCollectives) return;
    const bool last = collective == kCollectives - 1;
    if (started_[self] == collective) {
      ++started_[self];
      agreement.Start(
          {1, last && self == odd_one_ ? 2U : 3U}, true,
          [&](std::string& payload) { payload += Payload(self, collective); });
      return;
    }
    ++checked_[self];
    EXPECT_GT(*std::min_element(started_.begin(), started_.end()), collective);
    ASSERT_EQ(agreement.agreed(), !last || odd_one_ < 0);
    for (int worker = 0; agreement.agreed() && worker < std::ssize(workers_);
         ++worker)
      EXPECT_EQ(agreement.payloads()[worker], Payload(worker, collective));
  }

  const int odd_one_;
  std::mt19937 random_;
  std::deque<Agreement> workers_;
  std::vector<Envelope> in_transit_;
  std::vector<int> started_;
  std::vector<int> checked_;
  int sent_ = 0;
};

// Runs one collective with these origins, and returns what each worker
// concludes.
std::vector<bool> AgreeOn(const std::vector<Agreement::Origins>& origins) {
  const auto size = static_cast<int>(origins.size());
  std::deque<Agreement> workers;
  std::deque<std::tuple<int, int, std::string>> in_transit;
  for (int self = 0; self < size; ++self) {
    workers
        .emplace_back(self, size,
                      [&, self](int peer, absl::string_view head,
                                absl::string_view tail) {
                        in_transit.emplace_back(
                            self, peer,
                            std::string(head).append(tail.data(), tail.size()));
                      })
        .Start(
            {}, true, [](std::string&) {}, origins[self]);
  }
  for (; !in_transit.empty(); in_transit.pop_front()) {
    const auto [from, to, envelope] = in_transit.front();
    EXPECT_TRUE(workers[to].Receive(from, envelope).ok());
  }
  std::vector<bool> agreed;
  agreed.reserve(size);
  for (const Agreement& worker : workers) agreed.push_back(worker.agreed());
  return agreed;
}

TEST(AgreementTest, OriginsMustMatchOnlyIfSomeCallWasReordered) {
  for (int size = 2; size <= 9; ++size) {
    for (int odd_one = -1; odd_one < size; ++odd_one) {
      for (int reordered = -1; reordered < size; ++reordered) {
        std::vector<Agreement::Origins> origins(size);
        if (odd_one >= 0) origins[odd_one].id = 7;
        if (reordered >= 0) origins[reordered].reordered = 1;
        EXPECT_EQ(AgreeOn(origins),
                  std::vector<bool>(size, odd_one < 0 || reordered < 0));
      }
    }
  }
}

TEST(AgreementTest, AllGetAllPayloadsOrAllLearnOfAMismatchInLogarithmicSteps) {
  for (int workers = 2, rounds = 1; workers <= 33; ++workers) {
    if (workers > 1 << rounds) ++rounds;
    for (const int odd_one : {-1, 0, workers / 2, workers - 1}) {
      EXPECT_EQ(Simulation(workers, odd_one).Run(),
                Simulation::kCollectives * workers * rounds)
          << workers << " workers";
    }
  }
}

TEST(AgreementTest, StrayEnvelopesAreRefused) {
  std::string envelope;
  Agreement(1, 3, [&](int, absl::string_view head, absl::string_view tail) {
    envelope = absl::StrCat(head, tail);
  }).Start({}, true, [](std::string& payload) { payload += "12345678"; });
  Agreement receiver(0, 3, [](auto...) {});
  for (size_t length = 0; length < envelope.size(); ++length)
    EXPECT_THAT(receiver.Receive(1, envelope.substr(0, length)),
                Says("malformed"));
  EXPECT_THAT(receiver.Receive(2, envelope), Says("out of turn"));
  EXPECT_OK(receiver.Receive(1, envelope));
  EXPECT_THAT(receiver.Receive(1, envelope), Says("out of turn"));
}

}  // namespace
}  // namespace muster
