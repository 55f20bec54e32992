"""Groups embeddings by voice. Every threshold is a cosine similarity."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Embeddings: TypeAlias = NDArray[np.float32]  # [192], or [N, 192]
Centroids: TypeAlias = dict[int, Embeddings]  # by speaker, the sum of their windows' embeddings

SAME_VOICE = 0.4  # between two windows, or a window and a centroid
SAME_SPEAKER = 0.6  # between two centroids
SAME_SPEAKER_LIVE = 0.65
NEW_VOICE = 0.5  # between two windows in a row that fit nobody
KNOWN_VOICE = 0.55  # between a centroid and a saved voice
MIN_SPEAKER_SECONDS = 3.0  # a smaller cluster is more often a laugh or an overlap than a person
MAX_WINDOWS = 4000  # linkage takes memory by their square, so longer recordings are sampled


def unit(vectors: Embeddings) -> Embeddings:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def nearest(centroids: Centroids, embedding: Embeddings) -> tuple[int, float]:
    """The speaker and their similarity. Without any, that is speaker 0 at -1."""
    scores = ((speaker, float(unit(centroid) @ embedding)) for speaker, centroid in centroids.items())
    return max(scores, key=lambda score: score[1], default=(0, -1.0))


def merge_closest(centroids: Centroids, threshold: float) -> tuple[int, int] | None:
    """Join the two most alike if they reach the threshold. Returns the speaker who went and who stayed."""
    if len(centroids) < 2:
        return None
    speakers, units = sorted(centroids), unit(np.stack([centroids[key] for key in sorted(centroids)]))
    similarity = units @ units.T - 3 * np.tri(len(units))  # each pair once
    first, second = np.unravel_index(similarity.argmax(), similarity.shape)
    if similarity[first, second] < threshold:
        return None
    centroids[speakers[first]] = centroids[speakers[first]] + centroids.pop(speakers[second])
    return speakers[second], speakers[first]


def cluster(embeddings: Embeddings, seconds: NDArray[np.float64], count: int | None) -> Centroids:
    """The speakers among windows that each own so many seconds: `count` of them, or as many as are found."""
    from scipy.cluster.hierarchy import fcluster, linkage  # which would slow every start

    if len(embeddings) < 2:
        return dict(enumerate(embeddings))
    stride = -(-len(embeddings) // MAX_WINDOWS)
    embeddings, seconds = embeddings[::stride], seconds[::stride]
    tree = linkage(embeddings, "average", "cosine")

    def centroids_of(labels: NDArray[np.int32], min_seconds: float = MIN_SPEAKER_SECONDS) -> Centroids:
        large = np.flatnonzero(np.bincount(labels, seconds) >= min_seconds)
        return {int(label): embeddings[labels == label].sum(axis=0) for label in large}

    centroids = centroids_of(fcluster(tree, 1 - SAME_VOICE, "distance"))
    if count is None:
        while merge_closest(centroids, SAME_SPEAKER):
            pass
        return centroids or {0: embeddings.sum(axis=0)}
    if len(centroids) < count:  # cut the tree wherever it gives enough, be they small
        cuts = (centroids_of(fcluster(tree, size, "maxclust")) for size in range(count, 20 * count))
        small = centroids_of(fcluster(tree, count, "maxclust"), min_seconds=1e-3)
        centroids = next((cut for cut in cuts if len(cut) >= count), small)
    while len(centroids) > count:
        merge_closest(centroids, -1)
    return centroids


def identify(centroids: Centroids, voices: Mapping[str, Embeddings]) -> dict[int, str]:
    """The names of the speakers who are known voices. The best matches go first, and each name once."""
    matches = [
        (float(unit(centroid) @ voice), speaker, name)
        for speaker, centroid in centroids.items()
        for name, voice in voices.items()
    ]
    names: dict[int, str] = {}
    for similarity, speaker, name in sorted(matches, reverse=True):
        if similarity >= KNOWN_VOICE and speaker not in names and name not in names.values():
            names[speaker] = name
    return names
