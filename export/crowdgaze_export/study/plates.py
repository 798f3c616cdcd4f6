"""The paper's figures, drawn from one dataset."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from crowdgaze.direction.descriptor import KlDescriptor
from crowdgaze_export.data.examples import Examples, mean_templates
from crowdgaze_export.study import published
from crowdgaze_export.study.baselines import SkinAndHair
from crowdgaze_export.study.experiments import Outcome, Outcomes
from crowdgaze_export.study.paper_svm import PaperSvm
from crowdgaze_export.training.figures import as_png, class_titles, confusion_figure, picture_grid

# The same for both descriptors: it caps the weights that are being compared.
SUPPORT_PENALTY = 2.5


class Plates:
    """Figures 3, 4, 6, 8 and 9 describe models fitted to all the heads. They measure nothing."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._templates = mean_templates(examples)
        self._colour = SkinAndHair(examples)
        maps = KlDescriptor(self._templates)(examples.crops)
        self._maps = maps.reshape(examples.crops.shape[:3])
        self._svms = {
            "robertson_reid": PaperSvm(self._colour(examples.crops), examples, SUPPORT_PENALTY),
            "kl": PaperSvm(maps, examples, SUPPORT_PENALTY),
        }

    def support_vectors(self) -> dict[str, dict[str, object]]:
        return {
            name: {
                "by_class": [len(machine.support_) for machine in svm.machines],
                "total": len(_weights(svm)),
                "mean_weight": round(float(_weights(svm).mean()), 4),
            }
            for name, svm in self._svms.items()
        }

    def draw(self, outcomes: Outcomes) -> dict[str, bytes]:
        """PNG files, by name."""
        classes, labels = self._examples.classes, self._examples.labels
        titles = class_titles(classes)
        firsts = [int(np.argmax(labels == label)) for label in classes]
        heads, maps = self._examples.crops[firsts], self._maps[firsts]
        skin, hair = self._colour.maps(heads).swapaxes(0, 1)
        plates = {
            "figure3": picture_grid({"a head": heads, "template": self._templates}, titles),
            "figure4": picture_grid({"a head": heads, "KL map": maps}, titles),
            "figure6": picture_grid({"a head": heads, "skin": skin, "hair": hair, "KL map": maps}, titles),
            "figure7": _size_figure(outcomes.sizes),
            "figure8": picture_grid(self._mean_support_vectors(), titles),
            "figure9": self._weights_figure(),
        }
        for name, outcome in outcomes.methods.items():
            title = f"{published.TITLES[name]}: {outcome.accuracy:.1%}"
            plates[f"figure5-{name}"] = confusion_figure(outcome.confusion, classes, title)
        return {f"{name}.png": content for name, content in plates.items()}

    def _mean_support_vectors(self) -> dict[str, np.ndarray]:
        positive, negative, weighted = [], [], []
        for machine in self._svms["kl"].machines:
            support, weights = self._maps[machine.support_], machine.dual_coef_[0]
            positive.append(support[weights > 0].mean(axis=0))
            negative.append(support[weights < 0].mean(axis=0))
            weighted.append(np.tensordot(weights, support, 1) / np.abs(weights).sum())
        return {
            "positive": np.array(positive),
            "negative": np.array(negative),
            "weighted sum": np.array(weighted),
        }

    def _weights_figure(self) -> bytes:
        figure = Figure((7, 3.4))
        axes = figure.subplots()
        for name, svm in self._svms.items():
            weights = np.sort(_weights(svm))[::-1]
            axes.plot(weights, label=f"{published.TITLES[name]}: {len(weights)} support vectors")
        axes.set(xlabel="support vectors of all the classes, heaviest first", ylabel="Lagrange coefficient")
        axes.legend(frameon=False)
        return as_png(figure)


def _weights(svm: PaperSvm) -> np.ndarray:
    return np.abs(np.concatenate([machine.dual_coef_[0] for machine in svm.machines]))


def _size_figure(sizes: dict[int, Outcome]) -> bytes:
    figure = Figure((7, 3.4))
    axes = figure.subplots()
    low, high = published.SIZE_RATE - published.SIZE_SPREAD, published.SIZE_RATE + published.SIZE_SPREAD
    axes.fill_between([10, 40], low, high, color="0.85", label="the paper, on i-LIDS")
    axes.plot(list(sizes), [outcome.accuracy for outcome in sizes.values()], "o-", label="this dataset")
    axes.set(xlabel="descriptor's side, in pixels", ylabel="balanced accuracy", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="lower right")
    return as_png(figure)
