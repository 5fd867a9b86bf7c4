"""Tauber and Steyvers's (2011) Bayesian observer: is that agent a cop or a robber? No I/O, and no JAX."""

from marl_vad.observer.fitting import Fit, fit_responses, simulate_responses
from marl_vad.observer.inference import (
    RESPONSES,
    THEORIES,
    belief,
    choice,
    cop_utility,
    p_cop,
    respond,
    robber_utility,
    seen_rooms,
)
from marl_vad.observer.maze import DIRECTIONS, ROOMS, Trial, all_trials

__all__ = [
    "DIRECTIONS",
    "RESPONSES",
    "ROOMS",
    "THEORIES",
    "Fit",
    "Trial",
    "all_trials",
    "belief",
    "choice",
    "cop_utility",
    "fit_responses",
    "p_cop",
    "respond",
    "robber_utility",
    "seen_rooms",
    "simulate_responses",
]
