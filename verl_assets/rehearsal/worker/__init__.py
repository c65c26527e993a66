"""The part of a rehearsal that runs in the trainer's interpreter.

It imports verl and nothing else of verl_assets, which need not be installed there. It only
observes: what counts as a problem is decided in `rehearsal/diagnosis.py`.
"""
