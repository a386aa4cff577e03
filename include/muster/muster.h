#ifndef MUSTER_MUSTER_H_
#define MUSTER_MUSTER_H_

// Muster's C ABI, for languages that can call C. docs/c.md is its manual.
//
// A function that can fail returns an error, which the caller frees, or NULL.
// Text is UTF-8. A NULL or empty text, or a timeout of 0, stands for the
// default. Timeouts are in nanoseconds. Nothing keeps a pointer that it is
// given, but for the memory of tensors. All functions are thread-safe, and each
// `_free` accepts NULL.

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

// A release may add functions, constants, and fields at the end of a struct
// that starts with its size. It then counts this up, and changes nothing else.
#define MUSTER_ABI_VERSION 4
int64_t muster_abi_version(void);

// Errors.

typedef struct muster_error muster_error;

// A gRPC status code.
int64_t muster_error_code(const muster_error* error);
const char* muster_error_message(const muster_error* error);
// Returns how many ranks are at fault, and points `ranks` at them.
int64_t muster_error_at_fault(const muster_error* error, const int32_t** ranks);
void muster_error_free(muster_error* error);

// Tensors.

// The numbers of muster.v1.Dtype.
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

// The numbers of muster.v1.ReduceOp.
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
  // In elements, and NULL for row-major.
  const int64_t* strides;
} muster_tensor;

// Zeroed memory that the worker can map. Contiguous tensors in it are used
// where they lie, and all others are copied.
typedef struct muster_buffer muster_buffer;

muster_error* muster_buffer_allocate(int64_t bytes, muster_buffer** buffer);
void* muster_buffer_data(const muster_buffer* buffer);
void muster_buffer_free(muster_buffer* buffer);

// Groups.

typedef struct muster_group muster_group;

typedef struct {
  // sizeof(muster_join_options).
  int64_t struct_size;
  // For a subgroup it may be left out.
  const char* name;
  // -1 for RANK and WORLD_SIZE.
  int64_t rank;
  int64_t size;
  // By default MUSTER_JOB, MUSTER_WORKER and MUSTER_TOKEN.
  const char* job;
  const char* worker;
  const char* token;
  // Of works, and of joining.
  int64_t timeout;
  int64_t join_timeout;
  // If it is given, another thread can end the wait by making it nonzero.
  const volatile int64_t* cancelled;
  // Either makes the group elastic; rank and size must then be -1.
  int64_t min_size;
  int64_t max_size;
  int64_t last_call;
  // For muster_reform: nonzero if this rank is still to count as new.
  int64_t lacks_state;
  // Each nonzero to turn on that option of muster.v1.GroupOptions.
  int64_t check_finite;
  int64_t verify_results;
} muster_join_options;

// Waits until all ranks are claimed.
muster_error* muster_join(const muster_join_options* options,
                          muster_group** group);
// Only the `ranks` call it. Of the options, only the name, the timeouts and
// `cancelled` count. The subgroup has its parent's checks, and asking for a
// check that the parent lacks is an error.
muster_error* muster_subgroup(const muster_group* parent, const int64_t* ranks,
                              int64_t count, const muster_join_options* options,
                              muster_group** group);

// Leaves the generation and waits for the next; see Group::Reform. Of the
// options, only `join_timeout`, `cancelled` and `lacks_state` count. The next
// generation has this one's checks, and asking for another check is an error.
// `group` is still to be freed.
muster_error* muster_reform(const muster_group* group,
                            const muster_join_options* options,
                            muster_group** next);
// Votes on a step; see Group::Commit. Unless it returns an error, it has set
// `why_not`: to NULL if the step counts.
muster_error* muster_commit(const muster_group* group, int64_t step,
                            int64_t success, muster_error** why_not,
                            int64_t* should_grow);
muster_error* muster_group_waiting(const muster_group* group,
                                   int64_t* newcomers);

// Returns how many ranks are new, and points `ranks` at them.
int64_t muster_group_new_ranks(const muster_group* group,
                               const int32_t** ranks);
// -1 if no earlier generation has committed one.
int64_t muster_group_committed_step(const muster_group* group);
// 1 if a step was committed earlier but no rank of this generation has the
// state. Its collectives and commits then fail until the program has loaded a
// checkpoint and calls muster_group_mark_restored(). Both since version 2.
int64_t muster_group_state_lost(const muster_group* group);
void muster_group_mark_restored(const muster_group* group);
int64_t muster_group_rank(const muster_group* group);
int64_t muster_group_size(const muster_group* group);
int64_t muster_group_generation(const muster_group* group);
const char* muster_group_name(const muster_group* group);
const char* muster_group_job(const muster_group* group);
int64_t muster_group_timeout(const muster_group* group);
muster_error* muster_group_set_timeout(const muster_group* group,
                                       int64_t timeout);
// Ends the generation on every rank, with this one at fault.
void muster_group_abort(const muster_group* group, const char* reason);
// Returns once all its works have ended. Later ones fail.
void muster_group_leave(const muster_group* group);
// Keeps the rank in the group, also after muster_group_free, and leaves when
// the process exits with status 0. After any other end the run has not
// finished, so the next generation is told which step was committed.
void muster_group_leave_at_exit(const muster_group* group);
// Leaves too, once its subgroups are freed.
void muster_group_free(muster_group* group);

// Works.

typedef struct muster_work muster_work;

typedef struct {
  const char* name;
  double value;
} muster_argument;

// As muster.v1.BoxedCall. docs/operators.md says what each operator takes.
typedef struct {
  // sizeof(muster_call).
  int64_t struct_size;
  const char* op;
  // An operator that works in place writes into these.
  const muster_tensor* inputs;
  int64_t input_count;
  // Without any, the work makes its outputs.
  const muster_tensor* outputs;
  int64_t output_count;
  const muster_argument* arguments;
  int64_t argument_count;
  // Each 0 for none.
  int64_t reduce_op;
  int64_t wire_dtype;
  int64_t timeout;
  const char* name;
  // The place of the call, for errors and the ledger.
  const char* file;
  int64_t line;
  // The fields of muster.v1.CallOrigin. Most callers leave them 0.
  uint64_t origin_id;
  int64_t reordered;
} muster_call;

// Never waits for another rank, except under a ticket. An error is a bad
// argument, and leaves the group usable. The tensors' memory must stay until
// the work has ended.
muster_error* muster_submit(const muster_group* group, const muster_call* call,
                            muster_work** work);

// muster_submit and muster_work_wait in one call, for a language in which calls
// are dear. If the work has succeeded in time, it is freed and `work` is NULL.
muster_error* muster_run(const muster_group* group, const muster_call* call,
                         int64_t timeout, muster_work** work);

enum { MUSTER_PENDING, MUSTER_SUCCEEDED, MUSTER_FAILED };

// Waits until the work has ended, or for `timeout`, and returns its state. With
// 0 it only looks, and with -1 it has no limit.
int64_t muster_work_wait(const muster_work* work, int64_t timeout);
// NULL unless it has failed.
muster_error* muster_work_error(const muster_work* work);
// Returns how many tensors a work that has succeeded wrote, and points
// `outputs` at those. They last until it is freed. A strided one comes as a
// contiguous copy; without the memory for that, it returns 0.
int64_t muster_work_outputs(muster_work* work, const muster_tensor** outputs);
// The same, but it returns an error in place of 0 outputs if the work is
// pending or has failed, or if there is no memory for a copy. Since version 2.
muster_error* muster_work_result(muster_work* work,
                                 const muster_tensor** outputs, int64_t* count);
int64_t muster_work_sequence_number(const muster_work* work);
// These two are -1 while there is none.
int64_t muster_work_source_rank(const muster_work* work);
int64_t muster_work_duration(const muster_work* work);
// Ends the generation, unless the work has ended. Does not wait.
void muster_work_abort(const muster_work* work);
// Fails a pending send or receive as if a timeout of its own, of this length,
// had run out now. That ends the generation. It lets a binding count only the
// time for which a thread waits. Does not wait, and does nothing for a
// collective or a work that has ended. Since version 3.
void muster_work_expire(const muster_work* work, int64_t timeout);
// Calls `callback` exactly once after the work has ended, even if the work is
// freed first. The call comes on one of the SDK's callback threads, never on
// the caller's. It may block and may submit works; its collectives count as
// the program's own, unless the caller orders them with a ticket (see below).
// After an error, `callback` is never called. Since version 3.
muster_error* muster_work_on_done(const muster_work* work,
                                  void (*callback)(void* argument),
                                  void* argument);
// A pending work goes on.
void muster_work_free(muster_work* work);

// Completion queues, since version 2.

// Reports works as they end, so that one thread can wait for any number of
// them. A binding builds its callbacks and futures on this, and learns from it
// when it may release the memory of a work that the program has dropped.
typedef struct muster_completions muster_completions;

muster_error* muster_completions_create(muster_completions** queue);
// Puts `tag` into the queue once `work` has ended, even if the work is freed
// before that. If `work` is NULL it does so at once, which wakes one waiting
// thread. A work may be added any number of times, and to several queues.
void muster_completions_add(muster_completions* queue, const muster_work* work,
                            int64_t tag);
// Takes the oldest tag out of the queue and returns 1, or returns 0 if there is
// none within `timeout`. With 0 it only looks, and with -1 it has no limit.
int64_t muster_completions_next(muster_completions* queue, int64_t timeout,
                                int64_t* tag);
// Works that are still pending go on, and their tags are dropped.
void muster_completions_free(muster_completions* queue);

// Tickets, since version 3.

// For a binding whose callbacks may start collectives. A ticket is a callback's
// place in the order in which callbacks were added. The collectives that are
// submitted between muster_ticket_begin and muster_ticket_end match those of
// the other ranks' callbacks in that order, and no others. To that end,
// muster_submit and muster_run wait there until all earlier tickets have ended.
typedef struct muster_ticket muster_ticket;

// To be called when the program adds a callback to `work`. `tag` is any number
// from 0 on by which the binding knows the callback.
muster_error* muster_ticket_take(const muster_work* work, int64_t tag,
                                 muster_ticket** ticket);
// One thread calls these two, just before and just after the callback.
void muster_ticket_begin(muster_ticket* ticket);
void muster_ticket_end(muster_ticket* ticket);
// The tag of the ticket that has its turn in this ticket's list, or -1. It also
// works after muster_ticket_end. A binding that limits its threads must run
// that callback even at the limit, since all others may be waiting for it.
int64_t muster_ticket_first_tag(const muster_ticket* ticket);
// Also ends a ticket that has not begun.
void muster_ticket_free(muster_ticket* ticket);

// The store.

typedef struct muster_store muster_store;

typedef struct {
  const char* data;
  int64_t size;
} muster_bytes;

// What a call of the store returns.
typedef struct muster_reply muster_reply;

// The arguments of each, and then what its reply has.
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
  // group, `number` of callers, and optionally this one's rank in decimal: a
  // new id as the one value, and the rank. See Store::Meet.
  MUSTER_STORE_MEET,
  MUSTER_STORE_WAITING,  // group: how many callers wait to meet
  // group, caller, least and most callers in decimal, `number` as the last
  // call: the rank, and as values a new id, the size in decimal and a member
  // id. See Store::Attend.
  MUSTER_STORE_ATTEND,
  MUSTER_STORE_POLL,    // group, member id: 1 if it is time to attend again
  MUSTER_STORE_RETIRE,  // group, member id
  MUSTER_STORE_PEEK,    // keys: their values, or none. See Store::Peek.
  // These two are in version 2. With them, a binding can put back a value that
  // it has popped but could not hand to the program.
  // As QUEUE_POP: the value and a receipt.
  MUSTER_STORE_QUEUE_POP_WITH_RECEIPT,
  // key, receipt. The value goes back to the front of the queue, once.
  MUSTER_STORE_QUEUE_RETURN,
};

// Replaces each that is -1 by what the launcher's variables say, as joining
// does.
muster_error* muster_find_place(int64_t* rank, int64_t* size);

// By default MUSTER_COORDINATOR, MUSTER_JOB and MUSTER_TOKEN. Does not wait for
// a connection.
muster_error* muster_store_connect(const char* coordinator, const char* job,
                                   const char* token, muster_store** store);
// As in muster_work_wait, a timeout of 0 does not wait, and -1 has no limit.
muster_error* muster_store_call(const muster_store* store, int64_t method,
                                const muster_bytes* arguments, int64_t count,
                                int64_t number, int64_t timeout,
                                muster_reply** reply);
// The same, but another thread can end the call by making `*cancelled` nonzero.
// The call then fails with CANCELLED, unless it was already complete. A pop
// that fails in this way has taken nothing, and MEET and ATTEND withdraw their
// claim. Since version 2.
muster_error* muster_store_call_cancellable(
    const muster_store* store, int64_t method, const muster_bytes* arguments,
    int64_t count, int64_t number, int64_t timeout,
    const volatile int64_t* cancelled, muster_reply** reply);
void muster_store_free(muster_store* store);

int64_t muster_reply_number(const muster_reply* reply);
// Returns how many values it has, and points `values` at them.
int64_t muster_reply_values(const muster_reply* reply,
                            const muster_bytes** values);
void muster_reply_free(muster_reply* reply);

// Private servers. muster_join starts these by itself if it has no worker. A
// binding that can exchange addresses between hosts starts them here.

typedef struct muster_servers muster_servers;

typedef struct {
  // sizeof(muster_servers_options).
  int64_t struct_size;
  const char* job;
  // The processes of one user on one host that give the same key get the same
  // servers. By default it is the job.
  const char* key;
  // What the worker's name starts with. It must be unique in the job.
  const char* worker_name;
  // "HOST:PORT,..." if the job has a coordinator already, and the name that its
  // certificate has. Otherwise a coordinator is started too.
  const char* coordinator;
  const char* tls_server_name;
  // Without one, the servers serve only this user.
  const char* token;
  // Nonzero if other hosts must reach the servers, which needs a token.
  int64_t other_hosts;
} muster_servers_options;

// The servers run until all who share them have freed their handle or ended.
// They speak TLS if MUSTER_TLS_CA is set.
muster_error* muster_servers_start(const muster_servers_options* options,
                                   muster_servers** servers);
const char* muster_servers_worker(const muster_servers* servers);
const char* muster_servers_coordinator(const muster_servers* servers);
const char* muster_servers_tls_server_name(const muster_servers* servers);
void muster_servers_free(muster_servers* servers);

// Ranks with neither a worker nor a job share private servers if they have the
// same program id. Forked processes do. A binding whose language starts
// processes in another way sets an id of 16 letters or digits that they share.
void muster_set_program_id(const char* id);

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#ifdef __cplusplus
}
#endif

#endif  // MUSTER_MUSTER_H_
