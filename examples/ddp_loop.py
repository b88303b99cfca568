"""Feed your own DistributedDataParallel loop from the Loader.

torchrun --standalone --nproc-per-node 2 examples/ddp_loop.py --sources yfcc,cc,datacomp

With one source that was written with `--classes`, this is ordinary supervised training.
"""

import argparse
import os

import timm
import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from ffcv_dsbias import Loader

parser = argparse.ArgumentParser()
parser.add_argument("--sources", required=True)
parser.add_argument("--root")
parser.add_argument("--arch", default="resnet18")
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--batch-size", type=int, default=128, help="for each rank")
parser.add_argument("--resolution", type=int, default=224)
args = parser.parse_args()

device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

options = {
    "root": args.root,
    "batch_size": args.batch_size,
    "resolution": args.resolution,
    "device": device,
    "rank": dist.get_rank(),
    "world_size": dist.get_world_size(),
}
train_loader = Loader(args.sources, split="train", **options)
val_loader = Loader(args.sources, split="val", **options)

model = timm.create_model(args.arch, num_classes=len(train_loader.classes))
model = model.to(device, memory_format=torch.channels_last)
ddp_model = DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

for _ in range(args.epochs):
    for images, targets in train_loader:
        loss = cross_entropy(ddp_model(images), targets, label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

# Validation repeats no image, so a rank may be left without a batch. It goes round the DDP wrapper.
model.eval()
counts = torch.zeros(2, dtype=torch.int64, device=device)
with torch.inference_mode():
    for images, targets in val_loader:
        counts[0] += (model(images).argmax(dim=1) == targets).sum()
        counts[1] += len(targets)
dist.all_reduce(counts)
if dist.get_rank() == 0:
    correct, total = counts.tolist()
    print(f"{correct} of {total} validation images are named rightly.")
dist.destroy_process_group()
