#include <sqlite3.h>

#include <numeric>

#include "absl/synchronization/notification.h"
#include "core/base/status.h"
#include "server/coordinator/storage/journal.h"
#include "server/coordinator/storage/sqlite/sqlite_storage.h"
#include "tests/support/matchers.h"
#include "tests/support/temp_folder.h"

namespace muster {
namespace {

void RunSql(const TempFolder& folder, const char* sql) {
  sqlite3* database = nullptr;
  ASSERT_EQ(sqlite3_open((folder / "muster.db").c_str(), &database), SQLITE_OK);
  EXPECT_EQ(sqlite3_exec(database, sql, nullptr, nullptr, nullptr), SQLITE_OK)
      << sqlite3_errmsg(database);
  sqlite3_close(database);
}

absl::Status Open(const TempFolder& folder, const WriteBatch& batch = {}) {
  MUSTER_ASSIGN_OR_RETURN(const auto storage, OpenSqliteStorage(folder.path()));
  MUSTER_RETURN_IF_ERROR(
      storage->Load([](auto, auto) { return absl::OkStatus(); }));
  return storage->Commit(batch);
}

TEST(SqliteStorageTest, NewerForeignOrDamagedDatabaseIsRefusedAndLeftAlone) {
  const TempFolder newer;
  ASSERT_OK(Open(newer));
  RunSql(newer, "PRAGMA user_version = 99");
  const TempFolder older;
  ASSERT_OK(Open(older));
  RunSql(older, "PRAGMA user_version = 1");
  const TempFolder foreign;
  RunSql(foreign, "CREATE TABLE notes (text)");
  const TempFolder damaged;
  WriteFile(damaged / "muster.db", std::string(5000, 'x'));
  const TempFolder flipped;
  ASSERT_OK(Open(flipped, {{"key", "a precious value"}}));
  std::string bytes = ReadFile(flipped / "muster.db");
  bytes[bytes.find("precious")] ^= 1;
  WriteFile(flipped / "muster.db", bytes);
  const TempFolder emptied;
  ASSERT_OK(Open(emptied));
  WriteFile(emptied / "muster.db", "");
  const TempFolder torn;
  ASSERT_OK(Open(torn, {{"key", std::string(100'000, 'x')}}));
  WriteFile(torn / "muster.db",
            ReadFile(torn / "muster.db").replace(8192, 4096, 4096, '\0'));
  for (const auto& [folder, words] : {std::pair{&newer, "format version 99"},
                                      {&older, "format version 1"},
                                      {&foreign, "not Muster's"},
                                      {&damaged, "not a database"},
                                      {&flipped, "is damaged"},
                                      {&emptied, "is now empty"},
                                      {&torn, "database"}}) {
    const std::string before = ReadFile(*folder / "muster.db");
    EXPECT_THAT(Open(*folder), AllOf(Says(words), Says(folder->path())));
    EXPECT_TRUE(ReadFile(*folder / "muster.db") == before);
  }
}

// Its first commit takes as long as the test likes, and has `outcome`.
struct SlowStorage final : Storage {
  absl::Status Load(
      absl::FunctionRef<absl::Status(absl::string_view, absl::string_view)>)
      override {
    return absl::OkStatus();
  }
  absl::Status Commit(const WriteBatch& batch) override {
    sizes.push_back(batch.size());
    if (sizes.size() > 1) return absl::OkStatus();
    committing.Notify();
    proceed.WaitForNotification();
    return outcome;
  }

  absl::Status outcome;
  absl::Notification committing;
  absl::Notification proceed;
  std::vector<size_t> sizes;
};

// A write, and while that is being committed a read and two more writes.
std::string RunSteps(SlowStorage& storage) {
  std::string outputs;
  {
    Journal journal(
        &storage, [&](const absl::Status&, Step&) { outputs += "recovered "; });
    const auto apply = [&](const char* name, bool writes) {
      journal.Apply([&](Step& step) {
        if (writes) step.writes.push_back({name, ""});
        step.outputs.push_back([&outputs, name](const absl::Status& durable) {
          absl::StrAppend(&outputs, name, durable.ok() ? " " : "-lost ");
        });
      });
    };
    apply("a", true);
    storage.committing.WaitForNotification();
    apply("read", false);
    apply("b", true);
    apply("c", true);
    EXPECT_EQ(outputs, "");
    storage.proceed.Notify();
  }
  return outputs;
}

TEST(JournalTest, NothingIsShownBeforeItIsDurableAndWritesShareACommit) {
  SlowStorage storage;
  EXPECT_EQ(RunSteps(storage), "a read b c ");
  EXPECT_THAT(storage.sizes, ElementsAre(1, 2));
}

TEST(JournalTest, FailedCommitVoidsAllThatBuiltOnIt) {
  SlowStorage storage;
  storage.outcome = absl::UnavailableError("disk full");
  EXPECT_EQ(RunSteps(storage), "recovered a-lost read-lost b-lost c-lost ");
  EXPECT_THAT(storage.sizes, ElementsAre(1));
}

// A step of a job's store that writes `rows` rows, and then notes its name.
void WriteToStore(Journal& journal, const std::string& job, int rows,
                  Stage stage, const std::string& name, std::string& outputs) {
  journal.Apply([&](Step& step) {
    step.store_job = job;
    for (int i = 0; i < rows; ++i)
      step.writes.push_back({RowKey(RowKind::kValue, job, "", i), "", stage});
    step.outputs.push_back([&outputs, name](const absl::Status& durable) {
      absl::StrAppend(&outputs, name, durable.ok() ? " " : "-lost ");
    });
  });
}

// A large write, and during its first commit a read of the same job, a write of
// another job and a vote.
std::string RunBesideALargeWrite(SlowStorage& storage) {
  std::string outputs;
  {
    Journal journal(&storage, [](const absl::Status&, Step&) {});
    WriteToStore(journal, "greedy", 100'000, Stage::kPreparation, "large",
                 outputs);
    storage.committing.WaitForNotification();
    WriteToStore(journal, "greedy", 0, Stage::kAtomic, "read", outputs);
    WriteToStore(journal, "other", 1, Stage::kAtomic, "other", outputs);
    journal.Apply([&](Step& step) {
      step.writes.push_back({RowKey(RowKind::kDecision, "third", "g"), ""});
      step.outputs.push_back([&](const absl::Status& durable) {
        absl::StrAppend(&outputs, "vote@", storage.sizes.size(),
                        durable.ok() ? " " : "-lost ");
      });
    });
    storage.proceed.Notify();
  }
  return outputs;
}

TEST(JournalTest, OtherJobsWaitForOnlyOneSmallPartOfALargeWrite) {
  SlowStorage storage;
  EXPECT_EQ(RunBesideALargeWrite(storage), "vote@2 other large read ");
  EXPECT_THAT(storage.sizes, Each(testing::Le(1100)));
  EXPECT_EQ(std::accumulate(storage.sizes.begin(), storage.sizes.end(), 0UL),
            100'002);
}

TEST(JournalTest, FailedPartVoidsTheRestOfALargeWrite) {
  SlowStorage storage;
  storage.outcome = absl::UnavailableError("disk full");
  EXPECT_EQ(RunBesideALargeWrite(storage),
            "vote@1-lost large-lost read-lost other-lost ");
  EXPECT_EQ(storage.sizes.size(), 1);
}

TEST(JournalTest, AtomicChangesAreNeverDivided) {
  SlowStorage storage;
  storage.proceed.Notify();
  std::string outputs;
  {
    Journal journal(&storage, nullptr);
    WriteToStore(journal, "job", 5000, Stage::kAtomic, "write", outputs);
  }
  EXPECT_THAT(storage.sizes, ElementsAre(5000));
}

}  // namespace
}  // namespace muster
