"""`python -m marl_vad` is `marl-vad`."""

from marl_vad.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
