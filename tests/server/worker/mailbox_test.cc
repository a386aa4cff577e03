#include <algorithm>
#include <random>
#include <vector>

#include "core/ops/operator.h"
#include "server/worker/transfers/mailbox.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

struct Unmatched {
  int64_t tag;
  int source;
  int64_t number;
};

// Removes the first entry that matches, and returns its number.
std::optional<int64_t> TakeFirstMatch(std::vector<Unmatched>& list,
                                      const Unmatched& other) {
  const auto found = std::ranges::find_if(list, [&](const Unmatched& each) {
    return each.tag == other.tag &&
           (each.source == other.source || each.source == kNone ||
            other.source == kNone);
  });
  if (found == list.end()) return std::nullopt;
  const int64_t number = found->number;
  list.erase(found);
  return number;
}

TEST(MailboxTest, MatchesAsALinearSearchForTheEarliestDoes) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    Mailbox mailbox;
    std::vector<Unmatched> sends;
    std::vector<Unmatched> receives;
    for (int64_t number = 0; number < 300; ++number) {
      const bool is_send = random() % 2 == 0;
      Unmatched next = {static_cast<int64_t>(random() % 3),
                        static_cast<int>(random() % 3), number};
      if (!is_send && random() % 4 == 0) next.source = kNone;
      const std::optional<int64_t> expected =
          TakeFirstMatch(is_send ? receives : sends, next);
      if (!expected.has_value()) (is_send ? sends : receives).push_back(next);
      std::optional<int64_t> actual;
      if (is_send) {
        actual = mailbox.Deliver(next.tag, {next.source, number});
      } else if (const auto offer =
                     mailbox.Receive(next.tag, next.source, number)) {
        actual = offer->number;
      }
      ASSERT_EQ(actual, expected) << "seed " << seed << ", step " << number;
    }
  }
}

}  // namespace
}  // namespace muster
