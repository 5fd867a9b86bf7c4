"""JaxMARL, imported without its noise."""

import io
import sys

# Importing it prints, after pointing both streams at the process's own, which also silences a notebook.
_streams = sys.__stdout__, sys.stdout, sys.stderr
sys.__stdout__ = sys.stdout = io.StringIO()  # type: ignore[misc, assignment]
try:
    import jaxmarl
    from jaxmarl.wrappers.baselines import JaxMARLWrapper
finally:
    sys.__stdout__, sys.stdout, sys.stderr = _streams  # type: ignore[misc]

__all__ = ["JaxMARLWrapper", "jaxmarl"]
