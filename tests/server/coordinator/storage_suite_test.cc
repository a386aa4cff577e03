// What every Storage must do, on SQLite and on a real etcd.

#include <map>
#include <random>
#include <set>

#include "absl/strings/escaping.h"
#include "server/coordinator/replication/election.h"
#include "server/coordinator/storage/etcd/etcd_storage.h"
#include "server/coordinator/storage/sqlite/sqlite_storage.h"
#include "tests/support/etcd.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

using Rows = std::map<std::string, std::string>;

absl::StatusOr<Rows> RowsOf(Storage& storage) {
  Rows rows;
  const absl::Status status =
      storage.Load([&](absl::string_view key, absl::string_view value) {
        EXPECT_TRUE(rows.empty() || rows.rbegin()->first < key);
        rows.emplace(key, value);
        return absl::OkStatus();
      });
  if (!status.ok()) return status;
  return rows;
}

EtcdOptions OptionsOf(const EtcdServer& etcd) {
  return {.members = {HostPort::Parse(etcd.address()).value()},
          .lease = absl::Minutes(1)};
}

// A replica that has won.
struct Winner {
  explicit Winner(const EtcdOptions& options)
      : election(options), compactor(options) {
    EXPECT_TRUE(Eventually([&] {
      auto outcome = election.Poll([] { return wire::v1::Leader(); });
      if (outcome.ok()) term = std::move(outcome->term);
      return term != nullptr;
    }));
    storage = OpenEtcdStorage(*term, compactor);
  }

  Election election;
  Compactor compactor;
  std::unique_ptr<Term> term;
  std::unique_ptr<Storage> storage;
};

class StorageTest : public testing::TestWithParam<std::string> {
 protected:
  // As a new coordinator would.
  Storage& Reopen() {
    sqlite_.reset();
    winner_.reset();
    if (GetParam() == "sqlite")
      return *(sqlite_ = OpenSqliteStorage(folder_.path()).value());
    if (!etcd_.has_value()) etcd_.emplace();
    return *winner_.emplace(OptionsOf(*etcd_)).storage;
  }

  // Each in a life of its own.
  void ExpectKept(const std::vector<WriteBatch>& batches) {
    Rows model;
    for (const WriteBatch& batch : batches) {
      Storage& storage = Reopen();
      ASSERT_TRUE(RowsOf(storage).value() == model);
      ASSERT_OK(storage.Commit(batch));
      for (const RowChange& row : batch) {
        model.erase(row.key);
        if (row.value.has_value()) model[row.key] = *row.value;
      }
    }
    EXPECT_TRUE(RowsOf(Reopen()).value() == model);
  }

 private:
  TempFolder folder_;
  std::optional<EtcdServer> etcd_;
  std::unique_ptr<Storage> sqlite_;
  std::optional<Winner> winner_;
};

INSTANTIATE_TEST_SUITE_P(On, StorageTest, testing::Values("sqlite", "etcd"),
                         [](const auto& info) { return info.param; });

std::string Noise(size_t size, int seed) {
  std::minstd_rand random(seed + 1);
  std::string block(4099, '\0');
  for (char& byte : block) byte = static_cast<char>(random());
  std::string bytes;
  while (bytes.size() < size) bytes += block;
  return bytes.substr(0, size);
}

TEST_P(StorageTest, LargeValuesGrowShrinkAndGo) {
  constexpr size_t kPiece = 512 << 10;
  ExpectKept({{{"a", Noise(8 << 20, 1)}, {"a00000001", "near its pieces"}},
              {{"a", Noise(kPiece - 8, 2)}},
              {{"a", Noise(2 * kPiece - 7, 3)}, {"b", Noise(8 << 20, 4)}},
              {{"a", Noise(2 * kPiece - 8, 5)}, {"b", std::nullopt}},
              {{"a", ""}, {"b", Noise(kPiece - 8, 6)}}});
}

TEST_P(StorageTest, BatchOfManyOrLongKeysIsKept) {
  WriteBatch many;
  WriteBatch gone;
  for (int i = 0; i < 3000; ++i) {
    many.push_back(
        {std::to_string(i) + std::string(i % 10 == 0 ? 8400 : 1, '\0'), "v"});
    if (i % 3 != 0) gone.push_back({many.back().key, std::nullopt});
  }
  ExpectKept({many, gone});
}

// A page of etcd's asks for the keys that share a prefix with the last ones.
TEST_P(StorageTest, KeysThatNestOrEndInTheHighestByteAreKept) {
  std::mt19937 random(11);
  WriteBatch batch;
  for (int i = 0; i < 20'000; ++i) {
    std::string key(1 + random() % 12, '\xff');
    for (char& byte : key) byte = "\0a\xfe\xff\xff\xff"[random() % 6];
    batch.push_back({key, "v"});
  }
  ExpectKept({batch});
}

TEST_P(StorageTest, RandomBatchesLeaveWhatAMapWould) {
  std::mt19937 random(7);
  std::vector<WriteBatch> batches(25);
  for (WriteBatch& batch : batches) {
    for (size_t count = 1 + random() % 400; count > 0; --count) {
      RowChange& row = batch.emplace_back(
          RowChange{Noise(1 + random() % 3, static_cast<int>(random() % 100))});
      if (random() % 4 != 0)
        row.value =
            Noise(random() % 200 == 0 ? random() % 1'500'000 : random() % 9,
                  static_cast<int>(count));
    }
  }
  ExpectKept(batches);
}

Etcd::TransactionReply Do(const EtcdServer& etcd,
                          const Etcd::Operation& operation) {
  Etcd::Transaction transaction;
  *transaction.add_then() = operation;
  return EtcdClient(OptionsOf(etcd))
      .Transact(transaction, absl::Seconds(30))
      .value();
}

TEST(EtcdStorageTest, DeposedLeaderCanNeitherWriteNorVouchForARead) {
  const EtcdServer etcd;
  for (const WriteBatch& batch : {WriteBatch{{"key", "stale"}}, WriteBatch()}) {
    Winner old(OptionsOf(etcd));
    ASSERT_OK(RowsOf(*old.storage));
    // Its lease lives on, so only the fence can tell it.
    Do(etcd, EtcdRemove("/muster/leader"));
    Winner next(OptionsOf(etcd));
    EXPECT_THAT(old.storage->Commit(batch), Says("lost its lease"));
    EXPECT_THAT(RowsOf(*next.storage).value(), IsEmpty());
  }
}

TEST(EtcdStorageTest, BatchThatIsCutShortCountsWhollyOrNotAtAll) {
  const EtcdServer etcd;
  std::set<bool> outcomes;
  // A batch is 9 transactions: one for the log, and 8 for the rows.
  for (int steps = 0; steps < 8; ++steps) {
    Winner winner(OptionsOf(etcd));
    const Rows before = RowsOf(*winner.storage).value();
    WriteBatch batch;
    for (int i = 0; i < 1000; ++i)
      batch.push_back({std::to_string(i), std::to_string(steps)});
    const auto revision = [&] {
      return Do(etcd, EtcdRead("any")).header().revision();
    };
    const int64_t start = revision();
    std::thread committer;
    if (steps > 0)
      committer =
          std::thread([&] { winner.storage->Commit(batch).IgnoreError(); });
    while (revision() < start + steps) {
    }
    Do(etcd, EtcdRemove("/muster/leader"));
    steps > 0 ? committer.join() : winner.storage->Commit(batch).IgnoreError();
    const Rows after = RowsOf(*Winner(OptionsOf(etcd)).storage).value();
    outcomes.insert(after == before);
    if (after == before) continue;
    ASSERT_EQ(after.size(), 1000);
    EXPECT_THAT(after, Each(testing::Pair(testing::_, std::to_string(steps))));
  }
  EXPECT_EQ(outcomes.size(), 2);
}

TEST(EtcdStorageTest, CompactionKeepsHistoryFromFillingIt) {
  const EtcdServer etcd({"--quota-backend-bytes=250000000"});
  Winner winner(OptionsOf(etcd));
  ASSERT_OK(RowsOf(*winner.storage));
  const std::string value = Noise(1 << 20, 0);
  for (int i = 0; i < 300; ++i)
    ASSERT_OK(winner.storage->Commit({{"key", value}})) << i;
}

TEST(EtcdStorageTest, FullEtcdFailsWritesAndKeepsReads) {
  const EtcdServer etcd({"--quota-backend-bytes=4000000"});
  Winner winner(OptionsOf(etcd));
  ASSERT_OK(RowsOf(*winner.storage));
  absl::Status status;
  size_t kept = 0;
  while (kept < 200 && (status = winner.storage->Commit(
                            {{std::to_string(kept), Noise(1 << 20, 0)}}))
                           .ok())
    ++kept;
  EXPECT_THAT(status, FailsWith(Code::kResourceExhausted, "space exceeded"));
  EXPECT_GE(RowsOf(*winner.storage).value().size(), kept);
  EXPECT_OK(winner.storage->Commit({}));
}

// These bytes are what users have in etcd. They must load in every later
// release.
TEST(EtcdStorageTest, FormatVersionTwoLoadsAndNewerOrDamagedStateIsRefused) {
  const EtcdServer etcd;
  Do(etcd, EtcdPut("/muster/format", "2"));
  Do(etcd, EtcdPut("/muster/rows/key",
                   absl::HexStringToBytes("8e11112e79cf9fb1") + "value"));
  EXPECT_EQ(RowsOf(*Winner(OptionsOf(etcd)).storage).value(),
            (Rows{{"key", "value"}}));

  Do(etcd, EtcdPut("/muster/rows/key",
                   absl::HexStringToBytes("8e11112e79cf9fb1") + "valve"));
  EXPECT_THAT(RowsOf(*Winner(OptionsOf(etcd)).storage),
              FailsWith(Code::kDataLoss, "row \"key\" is damaged"));

  Do(etcd, EtcdPut("/muster/format", "99"));
  EXPECT_THAT(Election(OptionsOf(etcd)).Poll([] { return wire::v1::Leader(); }),
              FailsWith(Code::kFailedPrecondition, "format version 99"));
}

}  // namespace
}  // namespace muster
