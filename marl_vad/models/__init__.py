"""Networks: encoders, latent-action models, decoders and actor-critics. No I/O."""
