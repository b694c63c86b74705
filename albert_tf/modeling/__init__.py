"""The network, in `keras.ops` only, so that it runs on any Keras backend."""
