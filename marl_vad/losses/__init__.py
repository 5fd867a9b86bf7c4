"""L_VAD and its rivals, behind one interface. No I/O."""
