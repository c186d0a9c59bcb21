"""Fine-tunes a GPT-2 from given adapters and batches, and prints its losses and its peak memory."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import torch


def add_adapter(layer, a, b):
    layer.register_forward_hook(lambda _, inputs, output: output + inputs[0] @ a @ b)


def main(name, start, rate):
    # transformers would import it if it could, which would add to the memory.
    sys.modules["torchvision"] = None
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(name, use_cache=False).requires_grad_(False)
    arrays = {key: torch.from_numpy(values) for key, values in np.load(start).items()}
    batches = arrays.pop("batches").long()
    for key, layer in model.named_modules():
        if f"{key}.weight.lora_a" in arrays:
            add_adapter(layer, *(arrays[f"{key}.weight.lora_{n}"].requires_grad_() for n in "ab"))
    optimizer, losses = torch.optim.AdamW(arrays.values(), float(rate)), []
    for tokens, labels in batches:
        loss = torch.nn.functional.cross_entropy(model(tokens).logits.flatten(0, 1), labels.ravel())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(json.dumps({"losses": losses, "peak_memory_mb": int(peak_kb) / 1024}))


if __name__ == "__main__":
    main(*sys.argv[1:])
