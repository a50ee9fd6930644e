"""The Keras models.

Keras and TensorFlow take seconds to load, so they are imported inside the methods that need them.
Listing a model, checking its settings or reusing its cached results loads neither.
"""
