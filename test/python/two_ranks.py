"""One of two processes that share a model's weights by tensor and by expert parallelism."""

import datetime
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import weft
from weft.ops import grouped_matmul, matmul


def main(folder, rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store, timeout = dist.FileStore(str(folder / "store"), 2), datetime.timedelta(seconds=150)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timeout)
    x = torch.randint(-1, 2, (6, 32), generator=torch.Generator().manual_seed(0)).float()
    weights = {name: weight.to(x) for name, weight in weft.load(folder / "weights").items()}

    # Rank 1 takes its copy of one weight over the wire.
    tensors = {n: t.clone() * (rank == 0) for n, t in weights["up"].tensors().items()}
    for tensor in tensors.values():
        dist.broadcast(tensor, 0)
    up, down, experts = weft.PackedWeight.from_tensors(tensors), weights["down"], weights["experts"]

    # The cut goes through the groups of `down`.
    part = slice(48 * rank, 48 * rank + 48)
    result = matmul(matmul(x, up[:, part], device="cpu"), down[part], device="cpu")
    dist.all_reduce(result)
    assert torch.equal(result, x @ weights["up"].dequantize() @ down.dequantize())

    chosen = torch.tensor([0, 0, 1, 3, 3, 3])
    rows = chosen // 2 == rank
    ends = chosen.bincount()[2 * rank : 2 * rank + 2].cumsum(0).int()
    result = torch.zeros(6, 8)
    result[rows] = grouped_matmul(x[rows], experts[2 * rank : 2 * rank + 2], ends, device="cpu")
    dist.all_reduce(result)
    assert torch.equal(result, (x[:, None] @ experts.dequantize()[chosen])[:, 0])
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
