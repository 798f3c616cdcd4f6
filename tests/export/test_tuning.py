import numpy as np
import pytest

from crowdgaze.inference import Network
from crowdgaze_export.adapting.gradients import TunableNetwork
from crowdgaze_export.adapting.tuning import tune_network
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.data.shipped_examples import load_examples
from crowdgaze_export.training.command import shipped_embedding


def test_changed_weights_give_the_same_embedding_here_and_on_the_device():
    network, crops = TunableNetwork(shipped_embedding()), load_examples().crops[:8]
    untouched = network(crops)[0]
    for weight in network.weights.values():
        weight *= np.random.default_rng(0).normal(1, 0.3, weight.shape)
    assert abs(network(crops)[0] - untouched).mean() > 0.05
    assert np.allclose(network(crops)[0], Network(network.to_bytes())(crops)[0], atol=1e-3)


def test_each_layers_gradient_is_the_slope_that_onnxruntime_shows():
    network, crops = TunableNetwork(shipped_embedding()), load_examples().crops[:16]
    embedded, gradients = network(crops)
    aim = np.random.default_rng(0).normal(size=embedded.shape).astype(np.float32)
    for name, gradient in gradients(aim).items():
        weight, length, heights = network.weights[name], np.linalg.norm(gradient), []
        nudge = 0.5 * gradient / length**2
        for move in (nudge, -2 * nudge):
            weight += move
            heights.append((Network(network.to_bytes())(crops)[0] * aim).sum())
        weight += nudge
        assert heights[0] - heights[1] == pytest.approx(1, abs=0.03), name


@pytest.mark.slow
def test_tuning_moves_the_sites_heads_and_leaves_others_nearly_alone():
    heads = load_examples()
    negatives = Examples(255 - heads.crops[:120], heads.angles[:120], heads.groups[:120])
    before = Network(shipped_embedding())
    after = Network(tune_network(shipped_embedding(), negatives, heads[1000:]))
    site, others = (
        np.mean((after(crops)[0] - before(crops)[0]) ** 2)
        for crops in (negatives.crops, heads.crops[200:600])
    )
    assert site > 3 * others
