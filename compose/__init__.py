"""The parts put together: wiring, the command line and the local stack."""
