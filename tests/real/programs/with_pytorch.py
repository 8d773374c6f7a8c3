"""A few steps of training, and some operators, on the GPU. Prints the results' digest."""

import hashlib

import torch

torch.manual_seed(0)
layers = torch.nn.Sequential(
    torch.nn.Linear(16, 24), torch.nn.GELU(), torch.nn.Linear(24, 4)
).cuda()
inputs, labels = torch.randn(8, 16).cuda(), torch.randint(4, (8,)).cuda()
optimizer = torch.optim.SGD(layers.parameters(), 0.1, foreach=False)
for _ in range(2):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(layers(inputs), labels).backward()
    optimizer.step()
results = [*layers.parameters(), inputs.cumsum(1), torch.special.i0(inputs)]
print(hashlib.sha256(b"".join(one.detach().cpu().numpy().tobytes() for one in results)).hexdigest())
