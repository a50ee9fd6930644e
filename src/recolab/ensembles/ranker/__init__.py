"""The two-stage `ranker`: candidate generation, features, and gradient-boosted trees."""
