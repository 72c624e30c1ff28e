"""Training: `loop.py` holds the loop, `learner.py` one peer's step."""
