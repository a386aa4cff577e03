#include <sqlite3.h>

#include <filesystem>
#include <utility>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/coordinator/storage.h"
#include "server/serving/file_lock.h"

namespace muster {
namespace {

// "Must", in the header of the database.
constexpr int kApplicationId = 0x4d757374;

using Statement =
    std::unique_ptr<sqlite3_stmt, decltype([](sqlite3_stmt* statement) {
                      sqlite3_finalize(statement);
                    })>;

class SqliteStorage final : public Storage {
 public:
  SqliteStorage(Fd lock, std::string path)
      : lock_(std::move(lock)), path_(std::move(path)) {}
  ~SqliteStorage() override { sqlite3_close_v2(database_); }

  absl::Status Open() {
    if (sqlite3_open(path_.c_str(), &database_) != SQLITE_OK) return Error();
    MUSTER_ASSIGN_OR_RETURN(const int application,
                            Number("PRAGMA application_id"));
    MUSTER_ASSIGN_OR_RETURN(const int version, Number("PRAGMA user_version"));
    MUSTER_ASSIGN_OR_RETURN(const int tables,
                            Number("SELECT count(*) FROM sqlite_schema"));
    if (tables > 0 && application != kApplicationId)
      return absl::FailedPreconditionError(Quoted(path_) +
                                           " is not Muster's database");
    if (tables > 0 && version != kStorageVersion) {
      return absl::FailedPreconditionError(
          absl::StrCat(Quoted(path_), " has format version ", version,
                       ", and this Muster reads version ", kStorageVersion));
    }
    MUSTER_RETURN_IF_ERROR(
        Execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"));
    if (tables == 0) {
      MUSTER_RETURN_IF_ERROR(Execute(absl::StrCat(
          "BEGIN; CREATE TABLE state (key BLOB PRIMARY KEY, value BLOB NOT "
          "NULL); PRAGMA application_id = ",
          kApplicationId, "; PRAGMA user_version = ", kStorageVersion,
          "; COMMIT")));
    }
    MUSTER_ASSIGN_OR_RETURN(
        put_, Prepare("INSERT OR REPLACE INTO state VALUES (?, ?)"));
    MUSTER_ASSIGN_OR_RETURN(delete_,
                            Prepare("DELETE FROM state WHERE key = ?"));
    return absl::OkStatus();
  }

  absl::Status Load(
      absl::FunctionRef<absl::Status(absl::string_view, absl::string_view)>
          visit) override {
    MUSTER_ASSIGN_OR_RETURN(
        const Statement select,
        Prepare("SELECT key, value FROM state ORDER BY key"));
    const auto column = [&](int index) {
      const auto* bytes =
          static_cast<const char*>(sqlite3_column_blob(select.get(), index));
      return absl::string_view(bytes,
                               sqlite3_column_bytes(select.get(), index));
    };
    int result;
    while ((result = sqlite3_step(select.get())) == SQLITE_ROW)
      MUSTER_RETURN_IF_ERROR(visit(column(0), column(1)));
    return result == SQLITE_DONE ? absl::OkStatus() : Error();
  }

  absl::Status Commit(const WriteBatch& batch) override {
    absl::Status status = Execute("BEGIN");
    for (auto row = batch.begin(); status.ok() && row != batch.end(); ++row)
      status = Change(*row);
    if (status.ok()) status = Execute("COMMIT");
    if (!status.ok()) Execute("ROLLBACK").IgnoreError();
    return status;
  }

 private:
  absl::Status Error() const {
    return absl::UnavailableError(absl::StrCat("database ", Quoted(path_), ": ",
                                               sqlite3_errmsg(database_)));
  }

  absl::Status Execute(const std::string& sql) {
    return sqlite3_exec(database_, sql.c_str(), nullptr, nullptr, nullptr) ==
                   SQLITE_OK
               ? absl::OkStatus()
               : Error();
  }

  absl::StatusOr<Statement> Prepare(const char* sql) {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(database_, sql, -1, &statement, nullptr) !=
        SQLITE_OK)
      return Error();
    return Statement(statement);
  }

  absl::StatusOr<int> Number(const char* sql) {
    MUSTER_ASSIGN_OR_RETURN(const Statement query, Prepare(sql));
    if (sqlite3_step(query.get()) != SQLITE_ROW) return Error();
    return sqlite3_column_int(query.get(), 0);
  }

  absl::Status Change(const RowChange& row) {
    sqlite3_stmt* statement =
        row.value.has_value() ? put_.get() : delete_.get();
    sqlite3_bind_blob64(statement, 1, row.key.data(), row.key.size(),
                        SQLITE_STATIC);
    if (row.value.has_value())
      sqlite3_bind_blob64(statement, 2, row.value->data(), row.value->size(),
                          SQLITE_STATIC);
    absl::Status status =
        sqlite3_step(statement) == SQLITE_DONE ? absl::OkStatus() : Error();
    sqlite3_reset(statement);
    return status;
  }

  const Fd lock_;
  const std::string path_;
  sqlite3* database_ = nullptr;
  Statement put_;
  Statement delete_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Storage>> OpenSqliteStorage(
    const std::string& folder) {
  const std::string resource = "the data folder " + Quoted(folder);
  std::error_code error;
  // It holds the jobs' data and the generations' secrets.
  if (std::filesystem::create_directories(folder, error))
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all,
                                 error);
  if (error)
    return absl::FailedPreconditionError(
        absl::StrCat("cannot create ", resource, ": ", error.message()));
  MUSTER_ASSIGN_OR_RETURN(Fd lock, LockFile(folder + "/lock", resource));
  auto storage =
      std::make_unique<SqliteStorage>(std::move(lock), folder + "/muster.db");
  MUSTER_RETURN_IF_ERROR(storage->Open());
  return storage;
}

}  // namespace muster
