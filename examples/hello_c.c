// The C ABI: muster run -n 4 -- hello_c

#include <stdio.h>
#include <stdlib.h>

#include <muster/muster.h>

static void Check(muster_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", muster_error_message(error));
  muster_error_free(error);
  exit(1);
}

int main(void) {
  muster_join_options options = {sizeof options, "hello", .rank = -1,
                                 .size = -1};
  muster_group* group;
  Check(muster_join(&options, &group));

  float value = (float)muster_group_rank(group) + 1;
  muster_tensor tensor = {.data = &value, .dtype = MUSTER_FLOAT32};
  muster_call call = {sizeof call, "allreduce",      &tensor,
                      1,           .file = __FILE__, .line = __LINE__};
  muster_work* work;
  Check(muster_submit(group, &call, &work));
  muster_work_wait(work, -1);
  Check(muster_work_error(work));
  printf("the sum is %g\n", value);

  muster_work_free(work);
  muster_group_free(group);
  return 0;
}
