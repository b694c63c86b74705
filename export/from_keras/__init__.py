"""Opens a Keras model for export. The model may have one of our heads or the user's own."""
