"""A model's scores on held-out episodes of its world. For measurement only: no learner sees any of this."""

import numpy as np
import pandas as pd
from sklearn.metrics import mutual_info_score, roc_auc_score

from marl_vad.discovery.measures.agency import agency, track_mean
from marl_vad.discovery.measures.probes import best_slot_accuracy, hits, majority_accuracy
from marl_vad.discovery.measures.segmentation import foreground_ari
from marl_vad.discovery.model import HeldOutEpisodes


def mask_score(held_out: HeldOutEpisodes) -> float:
    return foreground_ari(held_out.masks, held_out.perception.masks, np.asarray(held_out.truth.real))


def finding_scores(held_out: HeldOutEpisodes) -> dict[str, float]:
    """How well the masks match, and how well three scores without labels tell agents from objects."""
    truth, perception = held_out.truth, held_out.perception
    real, agents = np.asarray(truth.real), truth.actions.shape[-1]
    scores = {"foreground_ari": mask_score(held_out)}
    counted = held_out.of_things(perception.pairs) & real[1:, :, None]
    steps = np.diff(perception.position, axis=0)
    swerves = np.diff(steps, axis=0, prepend=steps[:1])
    by_thing = {
        name: track_mean(held_out.of_things(np.linalg.norm(values, axis=-1)), counted)
        for name, values in (("speed", steps), ("acceleration", swerves))
    }
    if perception.codes is not None and perception.explanations is not None:
        by_thing["agency"] = agency(held_out.of_things(perception.explanations), counted)
        own = counted[..., :agents]
        codes, actions = held_out.of_things(perception.codes)[..., :agents][own], truth.actions[:-1][own]
        if own.any():
            scores["action_information"] = mutual_info_score(codes, actions)
            scores["action_entropy"] = mutual_info_score(actions, actions)
    # Every thing that is ever there counts. One that no slot follows scores 0, as an object would.
    there = (np.asarray(truth.size)[..., 0] > 0).any(0)
    is_agent = np.broadcast_to(np.arange(there.shape[1]) < agents, there.shape)
    for name, values in by_thing.items():
        scores[f"{name}_auroc"] = roc_auc_score(is_agent[there], np.nan_to_num(values[there]))
    return scores


def probe_rows(held_out: HeldOutEpisodes, targets: tuple[str, ...]) -> pd.DataFrame:
    """A row per target and agent: the majority class, and the probes' accuracy under each protocol."""
    truth, features = held_out.truth, held_out.perception.features
    own, rows = held_out.of_things(features), []
    counted = np.asarray(truth.real) & np.roll(truth.real, -1, 0)  # an action needs the next frame to show
    counted[[0, -1]] = False  # and a slot has no velocity in the first
    for target in targets:
        for agent, labels in enumerate(np.moveaxis(getattr(truth, f"{target}s"), -1, 0)):
            accuracies = {
                "majority": majority_accuracy(labels, counted),
                "strict": hits(own[:, :, agent], labels, counted).mean(),
                "thesis": best_slot_accuracy(features, labels, counted),
            }
            rows.append({"target": target, "agent": agent + 1} | accuracies)
    return pd.DataFrame(rows)
