from copy import deepcopy

import pytest
import torch

from detector.recipe import PRESETS
from detector.train.muon import Muon
from detector.train.optimizer import Optimizer


@pytest.mark.parametrize("kind", ["adamw", "sgd"])
def test_stepping_flat_views_is_stepping_the_parameters(kind):
    torch.manual_seed(0)
    recipe = PRESETS["quick"].changed(optimizer=kind)
    ours = torch.nn.Sequential(torch.nn.Conv2d(3, 5, 3), torch.nn.Linear(4, 2))
    theirs = deepcopy(ours)
    ours.to(memory_format=torch.channels_last)
    optimizer = Optimizer(recipe, dict(ours.named_parameters()), torch.float32)
    make, settings = {
        "adamw": (torch.optim.AdamW, {"betas": (0.9, 0.95)}),
        "sgd": (torch.optim.SGD, {"momentum": 0.9}),
    }[kind]
    stock = make(theirs.parameters(), 0.1, weight_decay=recipe.weight_decay, **settings)
    for x in torch.randn(3, 2, 3, 6, 6):
        optimizer.step(torch.autograd.grad(ours(x).square().sum(), [*ours.parameters()]), 0.1)
        stock.zero_grad()
        theirs(x).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), recipe.max_grad_norm)
        stock.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_muon_is_torchs(shape):
    torch.manual_seed(0)
    ours, theirs = torch.zeros(shape), torch.zeros(shape)
    muon = Muon([ours], 0, torch.float32)
    muon.param_groups[0]["lr"] = 0.1
    stock = torch.optim.Muon([theirs], 0.3, 0, 0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(3, *shape):
        ours.grad, theirs.grad = gradient.clone(), gradient
        muon.step()
        stock.step()
    assert (ours - theirs).norm() < 0.05 * theirs.norm()
