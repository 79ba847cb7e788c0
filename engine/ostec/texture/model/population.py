"""The distribution of people's latents: a mixture of Gaussians. A single one would sample half beards with lipstick."""

from dataclasses import dataclass

import numpy as np
import torch

from .interface import Person

TRUNCATION = 0.85  # of a sample about its mixture component's mean
TONE_SIGMA = 0.02  # in log lightness
STORED_NAMES = ("chances", "means", "roots", "identities", "tones")  # of the fields, in a model file


@dataclass(frozen=True)
class Population:
    """A person's traits are the K latents, the iris's three log colors, and last the skin's log lightness."""

    weights: np.ndarray  # (M,) of the mixture components
    means: np.ndarray  # (M, K + 4)
    covariance_roots: np.ndarray  # (M (K + 4), K + 4) stacked, so that each row has its own quantization step
    identities: np.ndarray  # (M, 100) mean shapes
    tone_range: np.ndarray  # (2,) the log lightness of the darkest and the palest skin

    def sample_person(self, tone: float, random: np.random.Generator, device: torch.device) -> Person:
        """The mixture is conditioned on `tone`, so the training set's skew does not reach the samples."""
        means, roots = self.means, TRUNCATION * self.covariance_roots.astype(float).reshape(*self.means.shape, -1)
        target = np.log(np.interp(tone, (0, 1), np.exp(self.tone_range)))
        variances = np.sum(roots[:, -1] ** 2, 1) + TONE_SIGMA**2
        logits = np.log(self.weights) - (np.log(variances) + (target - means[:, -1]) ** 2 / variances) / 2
        index = np.argmax(logits + random.gumbel(size=len(logits)))
        root = roots[index]
        traits = means[index] + root @ random.standard_normal(len(root))
        traits += root @ root[-1] * (target - traits[-1]) / variances[index]
        latent, identity, iris = (
            torch.tensor(values, dtype=torch.float32, device=device)
            for values in (traits[:-4], self.identities[index], np.exp(traits[-4:-1]).clip(0, 1))
        )
        return Person(latent, identity, iris.view(1, 3, 1, 1))
