#include <sqlite3.h>

#include "absl/synchronization/notification.h"
#include "core/coordination/durable_state.h"
#include "server/coordinator/journal.h"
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

// These bytes are what users have on disk. They must load in every later
// release.
TEST(SqliteStorageTest, FormatVersionOneLoads) {
  const TempFolder folder;
  RunSql(folder, R"(
    PRAGMA application_id = 1299542900; PRAGMA user_version = 1;
    CREATE TABLE state (key BLOB PRIMARY KEY, value BLOB NOT NULL);
    INSERT INTO state VALUES
      (x'7600', x'33'),
      (x'6b6a006b6579', x'0a0268691001'),
      (x'716a007130303030303030303030303030303032', x'6974656d'),
      (x'726a006964', x'0a156d75737465722e76312e416464526573706f6e7365120408031007'),
      (x'676a0067', x'0a0c0a016a120167180428014001'))");
  DurableState state([] { return "id"; });
  // The first time upgrades it.
  ASSERT_OK(Open(folder, {{RowKey(RowKind::kValue, "j", "new"), ""}}));
  ASSERT_OK(OpenSqliteStorage(folder.path())
                .value()
                ->Load([&](absl::string_view key, absl::string_view value) {
                  return state.Load(key, value);
                }));
  EXPECT_EQ(state.keys.job("j").forgotten, 3);
  EXPECT_EQ(*state.keys.Find("j", "new"), "");
  EXPECT_EQ(state.keys.revision(), 3);
  EXPECT_EQ(*state.keys.Find("j", "key"), "hi");
  Step step;
  EXPECT_EQ(state.keys.Pop("j", "q", step.writes), "item");
  v1::AddRequest retry;
  retry.set_job("j");
  retry.set_request_id("id");
  EXPECT_EQ(state.store.Add(retry, step)->value(), 7);
  EXPECT_EQ(state.rendezvous.ListGroups({}, step)->groups(0).size(), 4);
}

TEST(SqliteStorageTest, NewerForeignOrDamagedDatabaseIsRefusedAndLeftAlone) {
  const TempFolder newer;
  ASSERT_OK(Open(newer));
  RunSql(newer, "PRAGMA user_version = 99");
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
                                      {&foreign, "not Muster's"},
                                      {&damaged, "not a database"},
                                      {&flipped, "is damaged"},
                                      {&emptied, "now is empty"},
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

}  // namespace
}  // namespace muster
