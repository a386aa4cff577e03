#ifndef MUSTER_MUSTER_H_
#define MUSTER_MUSTER_H_

// Muster's C ABI, for languages that can call C. docs/c.md is its manual.
//
// These rules apply to all functions. A function that can fail returns NULL on
// success, and otherwise an error that the caller must free with
// muster_error_free. A handle that a function writes to an output parameter
// belongs to the caller, who must free it with the matching `_free` function.
// Each `_free` accepts NULL. A string or an array that is read from a handle
// belongs to that handle, and is valid until the handle is freed.
//
// Text is UTF-8, and timeouts are in nanoseconds. Unless a function says
// otherwise, a NULL or empty string, or a timeout of 0, selects the default.
// The library does not keep the pointers that it is given, except for the
// memory of tensors and the arguments of muster_work_on_done. All functions are
// thread-safe.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

// A release may add functions, constants, and fields at the end of a struct
// that starts with its size. Such a release increases this number. Existing
// functions, constants and fields never change.
#define MUSTER_ABI_VERSION 4
int64_t muster_abi_version(void);

// Errors.

typedef struct muster_error muster_error;

// Returns the error's gRPC status code.
int64_t muster_error_code(const muster_error* error);
const char* muster_error_message(const muster_error* error);
// Returns the number of ranks at fault, and points `ranks` at an array of them.
int64_t muster_error_at_fault(const muster_error* error, const int32_t** ranks);
void muster_error_free(muster_error* error);

// Tensors.

// The element types. They have the same values as muster.v1.Dtype.
enum {
  MUSTER_BOOL = 1,
  MUSTER_INT8,
  MUSTER_UINT8,
  MUSTER_INT16,
  MUSTER_UINT16,
  MUSTER_INT32,
  MUSTER_UINT32,
  MUSTER_INT64,
  MUSTER_UINT64,
  MUSTER_FLOAT16,
  MUSTER_BFLOAT16,
  MUSTER_FLOAT32,
  MUSTER_FLOAT64,
  MUSTER_FLOAT8_E4M3FN,
  MUSTER_FLOAT8_E5M2,
  MUSTER_COMPLEX64,
  MUSTER_COMPLEX128,
};

// The reductions. They have the same values as muster.v1.ReduceOp.
enum {
  MUSTER_SUM = 1,
  MUSTER_AVG,
  MUSTER_PRODUCT,
  MUSTER_MIN,
  MUSTER_MAX,
  MUSTER_BAND,
  MUSTER_BOR,
  MUSTER_BXOR,
  MUSTER_PREMUL_SUM,
};

typedef struct {
  void* data;
  int64_t dtype;
  int64_t dimensions;
  const int64_t* shape;
  // The strides are counted in elements. NULL means row-major order.
  const int64_t* strides;
} muster_tensor;

// A buffer is zero-filled memory that the worker can map. Collectives use
// contiguous tensors in a buffer without copying them. All other tensors are
// copied.
typedef struct muster_buffer muster_buffer;

muster_error* muster_buffer_allocate(int64_t bytes, muster_buffer** buffer);
void* muster_buffer_data(const muster_buffer* buffer);
void muster_buffer_free(muster_buffer* buffer);

// Groups.

typedef struct muster_group muster_group;

typedef struct {
  // sizeof(muster_join_options).
  int64_t struct_size;
  // The group's name. It is optional for a subgroup.
  const char* name;
  // -1 takes the value from RANK or WORLD_SIZE.
  int64_t rank;
  int64_t size;
  // These default to MUSTER_JOB, MUSTER_WORKER and MUSTER_TOKEN.
  const char* job;
  const char* worker;
  const char* token;
  // How long a work may take, and how long joining may take.
  int64_t timeout;
  int64_t join_timeout;
  // An optional flag. Another thread can cancel the wait by making it nonzero.
  const volatile int64_t* cancelled;
  // Setting min_size or max_size makes the group elastic. `rank` and `size`
  // must then be -1. `last_call` is how long a first generation that has
  // min_size ranks waits for more.
  int64_t min_size;
  int64_t max_size;
  int64_t last_call;
  // Only for muster_reform. Nonzero means that this rank has not received the
  // group's state, and so still counts as new.
  int64_t lacks_state;
  // A nonzero value turns on the option of the same name in
  // muster.v1.GroupOptions.
  int64_t check_finite;
  int64_t verify_results;
} muster_join_options;

// Claims a rank in a group, and waits until all ranks are claimed. On success,
// the caller owns `*group`. See muster::Join in group.h for the errors.
muster_error* muster_join(const muster_join_options* options,
                          muster_group** group);
// Forms a subgroup of the `count` given `ranks`. Only those ranks call this
// function. Of the options, it uses only the name, the timeouts and
// `cancelled`. The subgroup inherits check_finite and verify_results from its
// parent, and asking for a check that is off in the parent is an error. On
// success, the caller owns `*group`.
muster_error* muster_subgroup(const muster_group* parent, const int64_t* ranks,
                              int64_t count, const muster_join_options* options,
                              muster_group** group);

// Leaves the current generation and waits for the next one; see Group::Reform.
// Of the options, it uses only `join_timeout`, `cancelled` and `lacks_state`.
// The next generation inherits check_finite and verify_results, and asking for
// a check that is off is an error. On success, the caller owns `*next`. The
// caller must still free `group`.
muster_error* muster_reform(const muster_group* group,
                            const muster_join_options* options,
                            muster_group** next);
// Votes on a step and waits for the decision; see Group::Commit. If it returns
// an error, the decision is unknown. Otherwise `*why_not` is NULL if the step
// was committed, or else an error that gives the cause and that the caller must
// free. `*should_grow` is 1 if reforming would admit a newcomer.
muster_error* muster_commit(const muster_group* group, int64_t step,
                            int64_t success, muster_error** why_not,
                            int64_t* should_grow);
// Sets `*newcomers` to the number of processes that are waiting to join.
muster_error* muster_group_waiting(const muster_group* group,
                                   int64_t* newcomers);

// Returns the number of ranks that lack the previous generation's state, and
// points `ranks` at an array of them.
int64_t muster_group_new_ranks(const muster_group* group,
                               const int32_t** ranks);
// Returns the last step that an earlier generation committed, or -1 if none
// did.
int64_t muster_group_committed_step(const muster_group* group);
// Returns 1 if a step was committed earlier but no rank of this generation has
// the state. Collectives and commits then fail until the program loads a
// checkpoint and calls muster_group_mark_restored(). Both since version 2.
int64_t muster_group_state_lost(const muster_group* group);
void muster_group_mark_restored(const muster_group* group);
int64_t muster_group_rank(const muster_group* group);
int64_t muster_group_size(const muster_group* group);
int64_t muster_group_generation(const muster_group* group);
const char* muster_group_name(const muster_group* group);
const char* muster_group_job(const muster_group* group);
// Since version 4. The coordinator's addresses as the worker knows them.
const char* muster_group_coordinator(const muster_group* group);
int64_t muster_group_timeout(const muster_group* group);
muster_error* muster_group_set_timeout(const muster_group* group,
                                       int64_t timeout);
// Ends the generation on every rank, and reports this rank as at fault.
void muster_group_abort(const muster_group* group, const char* reason);
// Since version 4. Says that this process is about to exit because of `error`.
// When the rank then leaves or dies, the group counts as failed with that
// error.
void muster_group_note_exit_error(const muster_group* group, const char* error);
// Leaves the group, and returns once all of the group's works have ended. Works
// that are submitted later fail. The caller must still free `group`.
void muster_group_leave(const muster_group* group);
// Keeps the rank in the group, even after muster_group_free, and leaves the
// group when the process exits with status 0. If the process ends in any other
// way, the run does not count as finished, so the next generation is told which
// step was committed. Since version 2.
void muster_group_leave_at_exit(const muster_group* group);
// Frees the handle. The rank leaves the group once the handles of its subgroups
// have been freed too.
void muster_group_free(muster_group* group);

// Works.

typedef struct muster_work muster_work;

typedef struct {
  const char* name;
  double value;
} muster_argument;

// Describes one call of an operator, like muster.v1.BoxedCall.
// docs/operators.md lists the arguments of each operator.
typedef struct {
  // sizeof(muster_call).
  int64_t struct_size;
  const char* op;
  // An operator that works in place writes into these.
  const muster_tensor* inputs;
  int64_t input_count;
  // If no outputs are given, the work allocates them.
  const muster_tensor* outputs;
  int64_t output_count;
  const muster_argument* arguments;
  int64_t argument_count;
  // In each of these three fields, 0 means that it is not set.
  int64_t reduce_op;
  int64_t wire_dtype;
  int64_t timeout;
  const char* name;
  // The source location of the call, which errors and the ledger show.
  const char* file;
  int64_t line;
  // The fields of muster.v1.CallOrigin. Most callers leave them 0. Since
  // version 4.
  uint64_t origin_id;
  int64_t reordered;
} muster_call;

// Starts a collective or a transfer. It never waits for another rank, except
// inside a callback that holds a ticket (see below). On success, the caller
// owns `*work`, and must keep the tensors' memory valid until the work has
// ended. An error means that the call was refused, usually for a bad argument,
// and the group remains usable.
muster_error* muster_submit(const muster_group* group, const muster_call* call,
                            muster_work** work);

// Combines muster_submit and muster_work_wait, for languages in which calling C
// is expensive. If the work succeeds within `timeout`, it is freed and `*work`
// is NULL. If it has failed or is still pending, the caller owns `*work`.
muster_error* muster_run(const muster_group* group, const muster_call* call,
                         int64_t timeout, muster_work** work);

enum { MUSTER_PENDING, MUSTER_SUCCEEDED, MUSTER_FAILED };

// Waits up to `timeout` for the work to end, and returns one of the states
// above. A timeout of 0 does not wait, and -1 waits without a limit.
int64_t muster_work_wait(const muster_work* work, int64_t timeout);
// Returns the error of a work that has failed, which the caller must free.
// Returns NULL if the work is pending or has succeeded.
muster_error* muster_work_error(const muster_work* work);
// Returns the number of tensors that a successful work wrote, and points
// `outputs` at an array of them. The array is valid until the work is freed. A
// strided output is returned as a contiguous copy. If there is not enough
// memory for the copy, this function returns 0.
int64_t muster_work_outputs(muster_work* work, const muster_tensor** outputs);
// Like muster_work_outputs, but returns an error instead of 0 outputs if the
// work is pending or has failed, or if there is not enough memory for a copy.
// Since version 2.
muster_error* muster_work_result(muster_work* work,
                                 const muster_tensor** outputs, int64_t* count);
int64_t muster_work_sequence_number(const muster_work* work);
// Return the rank that the data came from, and the work's duration in
// nanoseconds. Each returns -1 if the work has no such value, or not yet.
int64_t muster_work_source_rank(const muster_work* work);
int64_t muster_work_duration(const muster_work* work);
// Ends the generation, unless the work has already ended. Does not wait.
void muster_work_abort(const muster_work* work);
// Fails a pending send or receive as if it had its own timeout of this length,
// and that timeout had just expired. The failure ends the generation. A binding
// can use this to count only the time during which a thread waits. Does not
// wait, and does nothing for a collective or for a work that has ended. Since
// version 3.
void muster_work_expire(const muster_work* work, int64_t timeout);
// Calls `callback` exactly once after the work has ended, even if the work is
// freed first. The callback runs on one of the SDK's callback threads, never on
// the calling thread. It may block and may submit works. Its collectives are
// treated like those of the program's own threads, unless the caller orders
// them with a ticket (see below). If this function returns an error, `callback`
// is never called. Since version 3.
muster_error* muster_work_on_done(const muster_work* work,
                                  void (*callback)(void* argument),
                                  void* argument);
// Frees the handle. A pending work continues, so its tensors must stay valid.
void muster_work_free(muster_work* work);

// Completion queues, since version 2.

// A completion queue reports works as they end, so that one thread can wait for
// any number of them. A binding builds its callbacks and futures on a queue.
// The queue also tells the binding when it may release the memory of a work
// that the program has dropped.
typedef struct muster_completions muster_completions;

muster_error* muster_completions_create(muster_completions** queue);
// Puts `tag` into the queue once `work` has ended, even if the work is freed
// before that. If `work` is NULL the tag is added immediately, which wakes one
// waiting thread. A work may be added any number of times, and to several
// queues.
void muster_completions_add(muster_completions* queue, const muster_work* work,
                            int64_t tag);
// Moves the oldest tag from the queue to `*tag` and returns 1, or returns 0 if
// no tag arrives within `timeout`. A timeout of 0 does not wait, and -1 waits
// without a limit.
int64_t muster_completions_next(muster_completions* queue, int64_t timeout,
                                int64_t* tag);
// Frees the queue. Pending works continue, and their tags are discarded.
void muster_completions_free(muster_completions* queue);

// Tickets, since version 3.

// Tickets are for bindings whose callbacks may start collectives. A ticket
// records a callback's position in the order in which callbacks were added.
// Collectives that are submitted between muster_ticket_begin and
// muster_ticket_end are matched, in that order, only with the collectives of
// the other ranks' callbacks. To keep the order, muster_submit and muster_run
// wait inside such a callback until all earlier tickets have ended.
typedef struct muster_ticket muster_ticket;

// Creates a ticket, which the caller owns. Call this when the program adds a
// callback to `work`. `tag` is any number by which the binding identifies the
// callback. A negative tag is an error.
muster_error* muster_ticket_take(const muster_work* work, int64_t tag,
                                 muster_ticket** ticket);
// The thread that runs the callback calls these two functions, just before and
// just after the callback.
void muster_ticket_begin(muster_ticket* ticket);
void muster_ticket_end(muster_ticket* ticket);
// Returns the tag of the first ticket in this ticket's list, or -1 if the list
// is empty. It also works after muster_ticket_end. A binding that limits its
// threads must run the first ticket's callback even at the limit, because all
// other callbacks may be waiting for it.
int64_t muster_ticket_first_tag(const muster_ticket* ticket);
// Frees the ticket. If the ticket has not begun, this also ends it.
void muster_ticket_free(muster_ticket* ticket);

// The store.

typedef struct muster_store muster_store;

typedef struct {
  const char* data;
  int64_t size;
} muster_bytes;

// The result of a store call: a number and a list of values.
typedef struct muster_reply muster_reply;

// The methods of the store. Each comment lists the method's arguments and then,
// after a colon, the contents of its reply.
enum {
  MUSTER_STORE_SET = 1,       // key, value, key, value...
  MUSTER_STORE_GET,           // keys, waited for: their values
  MUSTER_STORE_ADD,           // key, `number`: the sum as its number
  MUSTER_STORE_COMPARE_SET,   // key, expected, desired: the value afterwards
  MUSTER_STORE_APPEND,        // key, value
  MUSTER_STORE_DELETE,        // key: 1 if it was there
  MUSTER_STORE_CHECK,         // keys: 1 if all are there
  MUSTER_STORE_WAIT,          // keys
  MUSTER_STORE_COUNT,         // nothing: how many keys there are
  MUSTER_STORE_LIST,          // prefix: the keys
  MUSTER_STORE_QUEUE_PUSH,    // key, value
  MUSTER_STORE_QUEUE_POP,     // key, `number` 1 to wait: the value
  MUSTER_STORE_QUEUE_LENGTH,  // key: the length
  MUSTER_STORE_BARRIER,       // key, `number` of callers
  // group, `number` of callers, and optionally this caller's rank in decimal: a
  // new id as the only value, and the rank as the number. See Store::Meet.
  MUSTER_STORE_MEET,
  MUSTER_STORE_WAITING,  // group: how many callers wait to meet
  // group, caller, minimum and maximum size in decimal, `number` as last_call:
  // the rank as the number, and as values a new id, the size in decimal and a
  // member id. See Store::Attend.
  MUSTER_STORE_ATTEND,
  MUSTER_STORE_POLL,    // group, member id: 1 if it is time to attend again
  MUSTER_STORE_RETIRE,  // group, member id
  MUSTER_STORE_PEEK,    // keys: their values, or none. See Store::Peek.
  // The next two methods exist since version 2. With them, a binding can put
  // back a value that it has popped but could not pass to the program.
  //
  // The arguments of QUEUE_POP: the value and a receipt.
  MUSTER_STORE_QUEUE_POP_WITH_RECEIPT,
  // key, receipt. Puts the value back at the front of the queue. Repeating the
  // call has no further effect.
  MUSTER_STORE_QUEUE_RETURN,
};

// If `*rank` or `*size` is -1, replaces it with the value from the launcher's
// environment variables, as muster_join does. Returns an error if a variable
// that it needs is not set or is not a number.
muster_error* muster_find_place(int64_t* rank, int64_t* size);

// Creates a client of the job's store, which the caller owns. The arguments
// default to MUSTER_COORDINATOR, MUSTER_JOB and MUSTER_TOKEN. Does not wait for
// a connection.
muster_error* muster_store_connect(const char* coordinator, const char* job,
                                   const char* token, muster_store** store);
// Calls one of the methods above. On success, the caller owns `*reply`. As in
// muster_work_wait, a timeout of 0 does not wait, and -1 waits without a limit.
// See muster::Store in store.h for the errors.
muster_error* muster_store_call(const muster_store* store, int64_t method,
                                const muster_bytes* arguments, int64_t count,
                                int64_t number, int64_t timeout,
                                muster_reply** reply);
// Like muster_store_call, but another thread can cancel the call by making
// `*cancelled` nonzero. The call then fails with CANCELLED, unless it was
// already complete. A cancelled pop removes nothing from the queue, and a
// cancelled MEET or ATTEND withdraws its claim. Since version 2.
muster_error* muster_store_call_cancellable(
    const muster_store* store, int64_t method, const muster_bytes* arguments,
    int64_t count, int64_t number, int64_t timeout,
    const volatile int64_t* cancelled, muster_reply** reply);
void muster_store_free(muster_store* store);

int64_t muster_reply_number(const muster_reply* reply);
// Returns the number of values in the reply, and points `values` at an array of
// them.
int64_t muster_reply_values(const muster_reply* reply,
                            const muster_bytes** values);
void muster_reply_free(muster_reply* reply);

// Private servers, since version 2. They are a coordinator and a worker that
// serve only one job. muster_join starts them automatically if no worker is
// configured. A binding that can exchange addresses between hosts starts them
// with the functions below.

typedef struct muster_servers muster_servers;

typedef struct {
  // sizeof(muster_servers_options).
  int64_t struct_size;
  const char* job;
  // Processes of the same user on the same host share servers if they give the
  // same key. The default key is the job's name.
  const char* key;
  // The prefix of the worker's name. It must be unique in the job.
  const char* worker_name;
  // If the job already has a coordinator, its addresses as "HOST:PORT,..." and
  // the name in its certificate. Otherwise a coordinator is started too.
  const char* coordinator;
  const char* tls_server_name;
  // Without a token, the servers accept only this user.
  const char* token;
  // Nonzero if other hosts must be able to reach the servers. This requires a
  // token.
  int64_t other_hosts;
} muster_servers_options;

// Starts the servers unless they are already running. On success, the caller
// owns `*servers`. The servers run until every process that shares them has
// freed its handle or has exited. They use TLS if MUSTER_TLS_CA is set.
muster_error* muster_servers_start(const muster_servers_options* options,
                                   muster_servers** servers);
const char* muster_servers_worker(const muster_servers* servers);
const char* muster_servers_coordinator(const muster_servers* servers);
const char* muster_servers_tls_server_name(const muster_servers* servers);
void muster_servers_free(muster_servers* servers);

// Sets the program id, which must have 16 letters or digits. Ranks that are
// given neither a worker nor a job share private servers if they have the same
// program id. Forked processes inherit the id. If a language starts processes
// in another way, its binding must set the same id in all of them.
void muster_set_program_id(const char* id);

// Since version 4. If `muster run` has started this process and the process
// fails, it is not restarted, and the launcher stops its other processes.
void muster_forbid_restart(void);

// Python's stacks, since version 4. The Python package calls these, so that
// `muster why` and `muster stacks` can show where a rank is. The caller must
// not hold the GIL.

// `signal` must be registered with Python's faulthandler, to write the stacks
// of all threads to the memfd `fd`. Muster takes that handler, and restores the
// signal's default action. `take_gil` and `release_gil` are PyGILState_Ensure
// and PyGILState_Release. A file whose path contains one of the lines of
// `library_paths` does not count as the user's own code.
muster_error* muster_python_stacks_enable(int64_t signal, int64_t fd,
                                          int (*take_gil)(void),
                                          void (*release_gil)(int),
                                          const char* library_paths);
// Must be called before the interpreter shuts down.
void muster_python_stacks_disable(void);

// Watching, since version 4. A framework's adapter tells these functions about
// the calls that another backend runs, and Muster diagnoses them like its own.
// None of them waits for a server. They do nothing in a process that is not
// being watched, such as a forked child.

// Starts to watch this process as one rank of a world. If it was being watched
// as part of an earlier world, it counts as having finished there. With
// `ends_on_failure`, the process prints the verdict and exits with the status 1
// as soon as the job's failure is certain.
muster_error* muster_watch_start(int64_t rank, int64_t size,
                                 int64_t ends_on_failure);
// Sets the worker's socket, the job and the token. Empty ones come from the
// environment. A background thread connects, and reconnects when it has to.
muster_error* muster_watch_connect(const char* worker, const char* job,
                                   const char* token);
// Adds a group, whose members have these ranks in the world. The first group
// must be the world, with the name "WORLD". The other names start with
// "WORLD/". Returns the group's handle, or -1 if it cannot be watched.
int64_t muster_watch_add_group(const char* name, const char* backend,
                               const int64_t* ranks, int64_t count);

enum {
  // Must be the first call of each group.
  MUSTER_WATCHED_NEW_GROUP = 0,
  // A wait for a key of the store. It has no group.
  MUSTER_WATCHED_STORE = 1,
  MUSTER_WATCHED_SEND = 2,
  MUSTER_WATCHED_RECV = 3,
  MUSTER_WATCHED_ALLREDUCE = 4,
  MUSTER_WATCHED_ALLGATHER = 5,
  MUSTER_WATCHED_ALLTOALL = 6,
  MUSTER_WATCHED_BARRIER = 7,
  MUSTER_WATCHED_BROADCAST = 8,
  MUSTER_WATCHED_GATHER = 9,
  MUSTER_WATCHED_REDUCE = 10,
  MUSTER_WATCHED_REDUCE_SCATTER = 11,
  MUSTER_WATCHED_SCATTER = 12,
  MUSTER_WATCHED_OTHER = 13,
};

enum {
  // The call is seen to finish only by a thread that waits for it.
  MUSTER_WATCHED_NEEDS_WAIT = 1,
  // Later calls on its stream cannot start before it has finished.
  MUSTER_WATCHED_HOLDS_STREAM = 2,
  // It may be seen to finish up to a second late.
  MUSTER_WATCHED_ENDS_LATE = 4,
};

typedef struct {
  // sizeof(muster_watched_call).
  int64_t struct_size;
  int64_t group;
  // One of the first set of constants above, and a sum of the second.
  int64_t op;
  int64_t flags;
  // For people to read. Only its first 100 bytes are kept.
  const char* signature;
  // For a collective. It must be the same for all calls that match.
  int64_t digest;
  int64_t bytes;
  // For a transfer: the other rank, or -1 for any, and the tag.
  int64_t peer;
  int64_t tag;
  // Identifies the device's stream. It is 0 for a call that runs on the host.
  int64_t stream;
  // The call site, or NULL and 0.
  const char* file;
  int64_t line;
} muster_watched_call;

// Records that a call is made. Returns its id, or 0 if it is not recorded.
int64_t muster_watch_begin(const muster_watched_call* call);
// Records that this thread begins or stops to wait for a call, whose id may be
// 0. `blocks` is nonzero if the wait has no timeout of its own.
void muster_watch_begin_wait(int64_t id, int64_t blocks);
void muster_watch_end_wait(void);
// Records that a call has ended. `source_rank` is the sender for a receive from
// any rank, and otherwise -1. Only the first call with an id has an effect.
void muster_watch_end(int64_t id, int64_t failed, int64_t source_rank);
// Takes back a call that the backend has refused at once, so that it takes no
// place in the order of its group.
void muster_watch_withdraw(int64_t id);
// Records that the process exits. This is needed only after an exception, which
// `error` describes, and before _exit(). `from_backend` is nonzero if the
// backend has raised the exception. If the process ends on a failure and this
// exit is one, the function waits up to 3 seconds for the verdict, which ends
// the process.
void muster_watch_exit(int64_t status, const char* error, int64_t from_backend);

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#ifdef __cplusplus
}
#endif

#endif  // MUSTER_MUSTER_H_
