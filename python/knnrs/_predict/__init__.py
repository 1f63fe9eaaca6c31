"""Predictions from neighbours. Nothing here knows scikit-learn, or changes once it is made."""
