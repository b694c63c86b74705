"""Opening a Keras model, with our head or a user's own, for export."""
