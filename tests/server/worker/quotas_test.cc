#include "server/worker/ranks/quotas.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

TEST(QuotasTest, JobAtItsLimitOfRanksDoesNotKeepOutOtherJobs) {
  Quotas quotas({.ranks = 1});
  auto first = quotas.Admit("a");
  ASSERT_OK(first);
  EXPECT_THAT(quotas.Admit("a"),
              FailsWith(Code::kResourceExhausted, "--job-ranks"));
  EXPECT_OK(quotas.Admit("b"));
  first->reset();
  EXPECT_OK(quotas.Admit("a"));
}

TEST(QuotasTest, RanksShareTheLimitAndARefusalTakesNothing) {
  Quotas quotas({.works = 10});
  auto first = quotas.Admit("a").value();
  const auto second = quotas.Admit("a").value();
  EXPECT_OK(first->Take(Quotas::kWorks, 7));
  EXPECT_THAT(second->Take(Quotas::kWorks, 4),
              FailsWith(Code::kResourceExhausted, "--job-works"));
  EXPECT_OK(second->Take(Quotas::kWorks, 3));
  first.reset();
  EXPECT_OK(second->Take(Quotas::kWorks, 7));
  EXPECT_FALSE(second->Take(Quotas::kWorks, 1).ok());
}

}  // namespace
}  // namespace muster
