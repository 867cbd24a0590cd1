"""Engines that fit the user's own estimator."""
