"""Builds Megatron-Core's groups on four ranks, and sums 10 to the power of the rank in each."""

import time
from pathlib import Path

import torch
import torch.distributed as dist
from common import save
from megatron.core import parallel_state

dist.init_process_group("gloo")
parallel_state.initialize_model_parallel(tensor_model_parallel_size=2)
groups = {
    "tensor": parallel_state.get_tensor_model_parallel_group(),
    "pipeline": parallel_state.get_pipeline_model_parallel_group(),
    "model": parallel_state.get_model_parallel_group(),
    "data": parallel_state.get_data_parallel_group(),
    "data, Gloo side group": parallel_state.get_data_parallel_group_gloo(),
    "expert data, Gloo side group": parallel_state.get_expert_data_parallel_group_gloo(),
}
sums = {}
for name, group in groups.items():
    dist.all_reduce(total := torch.tensor(10 ** dist.get_rank()), group=group)
    sums[name] = total.item()
every_group = dist.distributed_c10d._world.pg_map
save(sums=sums, groups=[group._get_backend(torch.device("cpu")).name() for group in every_group])

# The test counts the servers while all the groups exist.
while not Path("counted").exists():
    time.sleep(0.05)
parallel_state.destroy_model_parallel()
dist.destroy_process_group()
