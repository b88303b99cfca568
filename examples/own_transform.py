"""Ask whether the borders alone give a dataset away, with a transform of your own.

python examples/own_transform.py --sources yfcc,cc,datacomp
"""

import argparse
from itertools import islice

import timm
import torch
from torch.nn.functional import cross_entropy

from ffcv_dsbias import Dataset, Loader

parser = argparse.ArgumentParser()
parser.add_argument("--sources", required=True)
parser.add_argument("--root")
parser.add_argument("--arch", default="resnet18")
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--resolution", type=int, default=64)
args = parser.parse_args()


def keep_borders(images: torch.Tensor) -> torch.Tensor:
    """Paint all but the outer eighth of each image grey."""
    margin = images.shape[-1] // 8
    images[..., margin:-margin, margin:-margin] = 0.5
    return images


options = {
    "root": args.root,
    "batch_size": 32,
    "resolution": args.resolution,
    "augment": "none",
    "fit": "whole",
    "transform": keep_borders,
}
train_loader = Loader(args.sources, endless=True, **options)
model = timm.create_model(args.arch, num_classes=len(train_loader.classes))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
for images, targets in islice(train_loader, args.steps):
    loss = cross_entropy(model(images), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

# An id is a source's position and an index into its split, which leads back to the file.
names = args.sources.split(",")
keys = [Dataset(name, root=args.root, split="val").keys for name in names]
model.eval()
mistakes = []
with torch.inference_mode():
    for images, targets, ids in Loader(args.sources, split="val", with_ids=True, **options):
        mistakes += ids[model(images).argmax(dim=1) != targets].tolist()
print(f"{len(mistakes)} of {sum(map(len, keys))} validation images are misnamed, such as:")
for source, index in mistakes[:10]:
    print(f"  {names[source]}: {keys[source][index]}")
