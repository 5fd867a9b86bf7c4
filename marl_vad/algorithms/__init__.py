"""IPPO, MAPPO, VDN and QMIX, on one rollout and one learner. No I/O."""
