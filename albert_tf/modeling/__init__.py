"""The network. It is written in `keras.ops`, so it runs on any Keras backend. Only string inputs need TensorFlow."""
